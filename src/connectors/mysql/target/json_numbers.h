#pragma once

#include <string>

#include "model/types/type.h"

namespace tailrace::mysql {

// Detects a server that parses some JSON numbers as an adjacent double.
inline constexpr const char* kMisreadsNumbers =
    "SELECT JSON_EXTRACT('0.9999999999999999', '$') = 1";

// Rewrites the numbers in `json` so that a JSON column stores each exactly. Throws a row-level
// Error for a number that is neither a 64-bit integer nor a double.
std::string RewriteJsonNumbers(std::string_view json, const Type& type, bool misreads);

}  // namespace tailrace::mysql
