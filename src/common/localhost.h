#pragma once

#include <string>

#include "common/strings.h"

namespace tailrace {

// Returns true if `host` (a host name, address or socket path) is known to be this machine.
inline bool IsLocalHost(const std::string& host) {
  return host.empty() || host[0] == '/' || host[0] == '@' || Lowercase(host) == "localhost" ||
         host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace tailrace
