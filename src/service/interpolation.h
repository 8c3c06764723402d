#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace tailrace::service {

// Returns the contents of a configuration or secret file of at most 1 MiB. Throws a usage Error.
std::string ReadSmallFile(const std::filesystem::path& path);
// Like ReadSmallFile(), but strips trailing line breaks.
std::string ReadSecret(const std::filesystem::path& path);

// Substitutes ${NAME}, ${NAME:-DEFAULT} and ${file:PATH}.
class VariableInterpolator {
 public:
  // Throws a usage Error, which quotes no substituted value.
  std::string Interpolate(std::string_view text);
  // Returns `message` with each substituted value replaced by its reference.
  [[nodiscard]] std::string RedactValues(const std::string& message) const;

 private:
  std::map<std::string, std::string> references_;  // Keyed by substituted value.
};

}  // namespace tailrace::service
