#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace tailrace {

// Returns the first non-empty environment variable in `names`, or an empty string.
inline std::string GetEnvironmentVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

}  // namespace tailrace
