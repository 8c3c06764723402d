#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "odbc/vendor.h"

namespace tailrace::odbc {

struct Url {
  // Throws a usage Error that does not quote `text`, which may contain a password.
  Url(std::string_view text, const Vendor& url_vendor);

  // Omits the password and the connection attributes.
  [[nodiscard]] std::string ToDisplayString() const;
  [[nodiscard]] std::string BuildConnectionString(const std::string& found_driver) const;
  // Masks secrets in a driver's `message`, which may quote the connection string.
  [[nodiscard]] std::string RedactSecrets(std::string message) const;

  const Vendor* vendor;
  std::string user;
  std::optional<std::string> password;
  std::string host;
  std::string port;  // Empty if not specified.
  std::string database;
  std::string driver;               // Empty if not specified.
  ConnectionAttributes attributes;  // Passed through to the driver.
  bool controls_to_spaces = false;

  // Shared by all copies of this Url, since it must outlive the connection on which the bulk loader
  // failed.
  std::shared_ptr<std::atomic<bool>> loader_failed = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace tailrace::odbc
