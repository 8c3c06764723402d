#include "odbc/drivers.h"

#include <absl/strings/match.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/strings.h"

namespace tailrace::odbc {
namespace {

// Sorted in descending order, so that a vendor's newest driver comes first.
std::vector<std::string> ListInstalledDrivers(const Handle& environment) {
  std::vector<std::string> names;
  std::array<char, 256> name{};
  std::array<SQLCHAR, 2048> attributes{};
  SQLSMALLINT length = 0;
  for (SQLUSMALLINT next = SQL_FETCH_FIRST; SQL_SUCCEEDED(
           SQLDrivers(environment.get(), next, reinterpret_cast<SQLCHAR*>(name.data()),
                      name.size() - 1, &length, attributes.data(), attributes.size(), &length));
       next = SQL_FETCH_NEXT)
    names.emplace_back(name.data());
  std::ranges::sort(names, std::greater());
  return names;
}

std::string FindInDriverManagerDirectory(const char* file) {
  Dl_info manager{};
  if (file == nullptr || dladdr(dlsym(RTLD_DEFAULT, "SQLDrivers"), &manager) == 0) return {};
  const auto path = std::filesystem::path(manager.dli_fname).replace_filename(file);
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? path.string() : "";
}

}  // namespace

std::string FindDriver(const Url& url, const Handle& environment) {
  if (url.driver.contains('/')) return url.driver;
  const Vendor& vendor = *url.vendor;
  std::string bundled_path = FindInDriverManagerDirectory(vendor.bundled_driver);
  if (!bundled_path.empty() &&
      (url.driver.empty() || absl::EqualsIgnoreCase(url.driver, vendor.driver_keywords[0])))
    return bundled_path;
  const std::vector<std::string> installed = ListInstalledDrivers(environment);
  for (const std::string& keyword :
       url.driver.empty() ? vendor.driver_keywords : std::vector{url.driver}) {
    for (const std::string& name : installed) {
      if (url.driver.empty() ? absl::StrContainsIgnoreCase(name, keyword)
                             : absl::EqualsIgnoreCase(name, keyword))
        return name;
    }
  }
  throw MakeMissingDriverError(
      url, environment,
      url.driver.empty() ? "none is installed" : fmt::format("none is named '{}'", url.driver));
}

Error MakeMissingDriverError(const Url& url, const Handle& environment, const std::string& reason) {
  const std::vector<std::string> installed = ListInstalledDrivers(environment);
  return {ErrorKind::kFatal,
          Diagnostic{
              .message = fmt::format("{} needs an ODBC driver, and {}", url.vendor->title, reason),
              .hint = fmt::format("install {}; or add ?driver= with the path of the driver's "
                                  "library, or its name in odbcinst.ini, which lists {}",
                                  url.vendor->install_hint,
                                  installed.empty() ? "none" : Join(installed)),
              .code = ErrorCode::kMissingDriver}};
}

}  // namespace tailrace::odbc
