#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error.h"

namespace tailrace {

// The components of SCHEME://USER:PASSWORD@HOST:PORT/PATH?NAME=VALUE&NAME=VALUE. Any of them may be
// empty.
struct Uri {
  // Only splits `text`, which must contain "://". Each connector has its own rules for which
  // components are valid and percent-encoded.
  static Uri Split(std::string_view text);
  // For the URL of a database server: splits `text`, and decodes the components from `user` on.
  // Throws `make_error(reason)` if `text` is malformed. The reason never quotes `text`.
  static Uri Decode(std::string_view text,
                    const std::function<Error(const std::string&)>& make_error);

  std::string location;   // Everything between "://" and the query.
  std::string authority;  // The part of `location` before the path.
  std::optional<std::string> user;
  std::optional<std::string> password;
  std::string host;  // Without the brackets of an IPv6 address.
  std::string port;
  std::string path;  // Without its leading slash.
  std::vector<std::pair<std::string, std::optional<std::string>>> parameters;
};

// Returns nullopt for an invalid escape sequence or %00.
std::optional<std::string> PercentDecode(std::string_view text);
// Encodes one path segment or query value.
std::string PercentEncode(std::string_view text);

}  // namespace tailrace
