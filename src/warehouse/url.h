#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"

namespace tailrace::warehouse {

// The URL syntax of one warehouse.
struct UrlSyntax {
  std::string_view scheme;  // Includes "://".
  const char* usage;        // The syntax after the scheme, for messages.
  bool has_user;
  size_t path_parts;
  std::vector<std::string> options;  // In addition to `endpoint`.
  const char* secrets;               // How to supply credentials, for messages.

  // Returns a usage Error. Does not quote the URL, which may contain a secret.
  [[nodiscard]] Error MakeError(std::string_view reason, const std::string& hint = "") const;
};

// scheme://[USER@]HOST/PART/PART?NAME=VALUE&NAME=VALUE, decoded.
struct Url {
  // Throws a usage Error unless `text` follows `syntax`.
  Url(const std::string& text, const UrlSyntax& syntax);

  // Returns an empty string if the option is absent.
  [[nodiscard]] std::string GetOption(const std::string& name) const;

  std::string user;
  std::string host;
  std::vector<std::string> path;
  std::string endpoint;  // Overrides the vendor's endpoint: https://HOST:PORT.
  std::string display;

 private:
  std::map<std::string, std::string> options_;
};

}  // namespace tailrace::warehouse
