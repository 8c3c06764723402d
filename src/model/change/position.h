#pragma once

#include <chrono>
#include <map>
#include <string>

namespace tailrace {

// A change log position between two transactions. Maps each of the source's streams to an opaque
// token that only the source can interpret. A database has one stream. A key that starts with # is
// not a stream but source-specific metadata, which is hidden from users.
using Position = std::map<std::string, std::string>;

using WallTime = std::chrono::sys_time<std::chrono::microseconds>;

inline WallTime GetWallTime() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

}  // namespace tailrace
