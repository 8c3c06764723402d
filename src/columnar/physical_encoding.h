#pragma once

// Encodes decimals and timestamps as the integers that Arrow and Parquet store.

#include <cstdint>
#include <limits>
#include <string>

#include "model/types/convert.h"
#include "model/types/type.h"
#include "model/types/value.h"

namespace tailrace::columnar {

// Returns true if every finite value of the decimal `type` fits a 128-bit unscaled integer.
inline bool FitsDecimal128(const Type& type) {
  return type.size > 0 && type.size <= 38 && type.scale >= 0 && type.scale <= type.size;
}

// Returns `decimal` multiplied by 10^scale. Throws a row Error for NaN and the infinities.
__int128 ToUnscaledInteger(const Value& decimal, const Type& type);
void AppendDecimalText(std::string& out, __int128 unscaled, int scale);

// Encodes days in 32 bits or microseconds in 64. Infinities become plus or minus the maximum Int.
template <typename Int>
Int EncodeTimestamp(const Value& value, const Type& type) {
  constexpr Int kInfinity = std::numeric_limits<Int>::max();
  const auto timestamp = std::get<Timestamp>(value);
  if (timestamp.infinite()) return timestamp.seconds > 0 ? kInfinity : -kInfinity;
  const __int128 count = sizeof(Int) == 4
                             ? timestamp.seconds / Timestamp::kSecondsPerDay
                             : (__int128{timestamp.seconds} * 1'000'000) + (timestamp.nanos / 1000);
  if (count >= kInfinity || count <= -kInfinity) throw MakeConversionError(value, type.kind, type);
  return static_cast<Int>(count);
}

template <typename Int>
Timestamp DecodeTimestamp(Int count) {
  constexpr Int kInfinity = std::numeric_limits<Int>::max();
  if (count == kInfinity || count == -kInfinity)
    return {.seconds = count > 0 ? Timestamp::kInfinity : -Timestamp::kInfinity};
  if (sizeof(Int) == 4) return {.seconds = count * Timestamp::kSecondsPerDay};
  return {FloorDivide(count, 1'000'000),
          static_cast<int32_t>(FloorModulo(count, 1'000'000) * 1000)};
}

}  // namespace tailrace::columnar
