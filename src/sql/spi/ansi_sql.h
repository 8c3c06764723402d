#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "model/spi/table_reader.h"
#include "model/types/value.h"

// ANSI SQL keywords, ranges and formats, for connectors whose databases follow the standard.
namespace tailrace::sql {

// Returns the keywords for "SET TRANSACTION ISOLATION LEVEL ...".
inline const char* FormatIsolationLevel(Isolation isolation) {
  constexpr std::array kNames{"READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ",
                              "SERIALIZABLE"};
  return kNames.at(static_cast<size_t>(isolation));
}

// Returns only the kind, size and scale of `type`. Widens a decimal so that 0 <= scale <=
// precision.
inline Type NormalizeScale(const Type& type) {
  if (type.kind != TypeKind::kDecimal)
    return {.kind = type.kind, .size = type.size, .scale = type.scale};
  const int scale = std::max(type.scale, 0);
  return {.kind = type.kind, .size = std::max(type.size - type.scale, 0) + scale, .scale = scale};
}

// Returns false for a timestamp outside the years 1 to 9999, and for the time 24:00:00.
inline bool IsInStandardRange(const Value& value) {
  constexpr int64_t kYear1 = -62'135'596'800;
  constexpr int64_t kYear10000 = 253'402'300'800;
  if (const auto* timestamp = std::get_if<Timestamp>(&value))
    return timestamp->seconds >= kYear1 && timestamp->seconds < kYear10000;
  const auto* time = std::get_if<TimeOfDay>(&value);
  return time == nullptr || time->nanos < Timestamp::kSecondsPerDay * 1'000'000'000;
}

// Removes trailing fractional zeros, and any remaining decimal point, from a number or time.
inline std::string_view TrimTrailingZeros(std::string_view text) {
  if (!text.contains('.')) return text;
  text = text.substr(0, text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.remove_suffix(1);
  return text;
}

}  // namespace tailrace::sql
