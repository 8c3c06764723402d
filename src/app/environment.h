#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tailrace::app {

const char* GetVersion();

// Returns the parent of the executable's directory, or an empty path if /proc is not mounted.
const std::filesystem::path& GetInstallPrefix();

// Configures the libraries that read settings only from the environment or have built-in paths.
// Must be called before a second thread starts.
void PrepareLibraries();

bool IsVariableName(std::string_view name);

// Returns the value of the variable NAME if `argument` is `env:NAME`, and otherwise `argument`.
// Throws a usage Error if the variable is unset or empty.
std::string ResolveEndpoint(const std::string& argument);

}  // namespace tailrace::app
