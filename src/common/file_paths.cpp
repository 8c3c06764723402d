#include "common/file_paths.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "common/error.h"

namespace tailrace::io {

std::filesystem::path ResolvePath(const std::filesystem::path& file) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(file));
}

std::string GetFileIdentity(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "file/" + ResolvePath(file).string();
  return fmt::format("file/{}/{}", status.st_dev, status.st_ino);
}

void RequireFile(const std::filesystem::path& file, const char* role) {
  if (std::filesystem::exists(file)) return;
  ThrowIfAnyError({{.message = file.string() + " does not exist",
                    .hint = fmt::format("check the path of the {}", role),
                    .code = ErrorCode::kFileAccess}});
}

}  // namespace tailrace::io
