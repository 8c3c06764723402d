#pragma once

#include <filesystem>
#include <string>

namespace tailrace::io {

// Returns the absolute path with symbolic links resolved. `file` need not exist.
std::filesystem::path ResolvePath(const std::filesystem::path& file);

// Returns an identifier that is equal for all paths of one file, including hard links.
std::string GetFileIdentity(const std::filesystem::path& file);

// Throws unless `file` exists. `role` describes the file in the error's hint.
void RequireFile(const std::filesystem::path& file, const char* role);

}  // namespace tailrace::io
