#include "app/environment.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/environment_variables.h"
#include "common/error.h"
#include "common/freetds_config.h"

namespace tailrace::app {
namespace {

// Libraries load plug-ins and certificates from their install prefix. In the archive and the wheel
// that prefix is /proc/self/fd/213, which makes both relocatable: see packages/bundle.py.
constexpr int kInstallPrefixDescriptor = 213;

void OpenInstallPrefix(const std::filesystem::path& prefix) {
  const int directory_fd = open(prefix.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory_fd < 0) return;
  fcntl(directory_fd, F_DUPFD_CLOEXEC, kInstallPrefixDescriptor);
  close(directory_fd);
}

}  // namespace

const char* GetVersion() { return TAILRACE_VERSION; }

const std::filesystem::path& GetInstallPrefix() {
  std::error_code ignored;
  static const std::filesystem::path prefix =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  return prefix;
}

void PrepareLibraries() {
  // Snowflake's driver would otherwise query each cloud's metadata server and report the platform.
  setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true", /*overwrite=*/0);
  setenv("SF_DISABLE_MINICORE", "true", /*overwrite=*/0);
  // Every Google API accepts an OAuth access token, but not every one accepts a self-signed JWT.
  setenv("GOOGLE_CLOUD_CPP_EXPERIMENTAL_DISABLE_SELF_SIGNED_JWT", "true", /*overwrite=*/0);
  // Oracle's client would otherwise treat all text as ASCII.
  setenv("NLS_LANG", ".AL32UTF8", /*overwrite=*/0);

  const std::filesystem::path& prefix = GetInstallPrefix();
  OpenInstallPrefix(prefix);
  InstallFreeTdsConfig();
  std::error_code ignored;
  if (!std::filesystem::exists("/usr/share/zoneinfo", ignored))
    setenv("TZDIR", (prefix / "share/zoneinfo").c_str(), /*overwrite=*/0);
}

bool IsVariableName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string ResolveEndpoint(const std::string& argument) {
  std::string_view name = argument;
  if (!absl::ConsumePrefix(&name, "env:") || !IsVariableName(name)) return argument;
  const std::string variable(name);
  const std::string value = GetEnvironmentVariable({variable.c_str()});
  if (!value.empty()) return value;
  throw Error(ErrorKind::kUsage,
              {.message = "the environment variable " + variable + " is not set",
               .hint = "export the variable, with the URL or the path as its value"});
}

}  // namespace tailrace::app
