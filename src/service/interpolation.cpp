#include "service/interpolation.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "app/environment.h"
#include "app/options.h"
#include "app/redaction.h"
#include "common/file_handle.h"
#include "common/uri.h"

namespace tailrace::service {
namespace {

using app::ThrowUsageError;

constexpr size_t kMaxFileBytes = size_t{1} << 20;
// A shorter value is not treated as a secret, since it may match part of a message's own text.
constexpr size_t kMinSecretLength = 4;

[[noreturn]] void ThrowInvalidReference() {
  ThrowUsageError("a ${ starts no reference",
                  "write ${NAME}, ${NAME:-DEFAULT} or ${file:PATH}; or $${ for a literal ${");
}

std::string ResolveReference(std::string_view reference) {
  if (absl::ConsumePrefix(&reference, "file:")) return ReadSecret(reference);
  const size_t dash = reference.find(":-");
  const std::string name(reference.substr(0, dash));
  if (!app::IsVariableName(name)) ThrowInvalidReference();
  const char* value = std::getenv(name.c_str());
  if (dash != std::string_view::npos && (value == nullptr || *value == '\0'))
    return std::string(reference.substr(dash + 2));
  if (value == nullptr) {
    ThrowUsageError(fmt::format("the environment variable {} is not set", name),
                    fmt::format("set the variable, or specify a default: ${{{}:-DEFAULT}}", name));
  }
  return value;
}

// Returns true if the text between `before` and `after` is a URL's password or a query parameter's
// value.
bool IsUrlComponent(std::string_view before, std::string_view after) {
  const size_t scheme = before.find("://");
  if (scheme == std::string_view::npos) return false;
  before.remove_prefix(scheme + 3);
  if (before.contains('?')) return before.ends_with('=');
  return before.ends_with(':') && !before.contains('@') && after.starts_with('@');
}

}  // namespace

std::string ReadSmallFile(const std::filesystem::path& path) {
  // Reads as a stream, since `path` may be a pipe.
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad())
    ThrowUsageError(MakeFileError("read", path).diagnostics()[0].message,
                    "check its path and its permissions");
  if (!file.eof()) ThrowUsageError(path.string() + " is larger than 1 MiB", "check its path");
  return text.substr(0, file.gcount());
}

std::string ReadSecret(const std::filesystem::path& path) {
  std::string text = ReadSmallFile(path);
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty() || text.contains('\0'))
    ThrowUsageError(path.string() + " is empty, or is not text", "put only the secret in the file");
  return text;
}

std::string VariableInterpolator::Interpolate(std::string_view text) {
  std::string expanded;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const bool escaped = start > 0 && text[start - 1] == '$';
    expanded += text.substr(0, start);
    text.remove_prefix(start + (escaped ? 2 : 0));
    if (escaped) {
      expanded += '{';
      continue;
    }
    const size_t end = text.find('}');
    if (end == std::string_view::npos) ThrowInvalidReference();
    std::string value = ResolveReference(text.substr(2, end - 2));
    if (IsUrlComponent(expanded, text.substr(end + 1))) value = PercentEncode(value);
    if (value.size() >= kMinSecretLength) references_[value] = text.substr(0, end + 1);
    // An error message quotes this prefix of an unrecognized endpoint.
    if (const size_t prefix_end = app::FindSafePrefixEnd(value);
        prefix_end > 0 && prefix_end != std::string::npos)
      references_[value.substr(0, prefix_end) + "..."] = text.substr(0, end + 1);
    expanded += value;
    text.remove_prefix(end + 1);
  }
  return expanded + std::string(text);
}

std::string VariableInterpolator::RedactValues(const std::string& message) const {
  return absl::StrReplaceAll(message, references_);
}

}  // namespace tailrace::service
