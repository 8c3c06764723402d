#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "model/types/type.h"

namespace tailrace {

// Plain digits with an optional sign and point, or NaN, Infinity or -Infinity.
struct Decimal {
  std::string_view digits;
};

// UTF-8 text. Also represents JSON, arrays (see array_literal.h) and TypeKind::kOther.
struct Text {
  std::string_view text;
};

struct Bytes {
  std::string_view bytes;
};

// A date or a timestamp, counted from 1970-01-01 00:00 in the proleptic Gregorian calendar.
struct Timestamp {
  static constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kSecondsPerDay = 86'400;

  int64_t seconds = 0;  // Or plus or minus kInfinity.
  int32_t nanos = 0;    // Never negative.

  [[nodiscard]] bool infinite() const { return seconds == kInfinity || seconds == -kInfinity; }
};

// Up to and including 24:00:00.
struct TimeOfDay {
  int64_t nanos = 0;
};

// The three fields are independent. The interval is infinite if all are at their maximum or all at
// their minimum.
struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t micros = 0;

  bool operator==(const Interval&) const = default;
  [[nodiscard]] bool infinite() const;
};

inline constexpr Interval kInfiniteInterval{INT32_MAX, INT32_MAX, INT64_MAX};
inline constexpr Interval kMinusInfiniteInterval{INT32_MIN, INT32_MIN, INT64_MIN};

inline bool Interval::infinite() const {
  return *this == kInfiniteInterval || *this == kMinusInfiniteInterval;
}

struct Uuid {
  std::array<char, 16> bytes{};
};

// An exact value that is not NULL. Its views point into a batch or into a caller's scratch string.
using Value = std::variant<bool, int64_t, float, double, Decimal, Text, Bytes, Timestamp, TimeOfDay,
                           Interval, Uuid>;

// Returns whether `value` is an empty text or byte string.
inline bool IsEmpty(const Value& value) {
  if (const auto* text = std::get_if<Text>(&value)) return text->text.empty();
  const auto* bytes = std::get_if<Bytes>(&value);
  return bytes != nullptr && bytes->bytes.empty();
}

// Appends the value as PostgreSQL prints it in UTC with ISO dates; booleans are true and false.
void AppendText(std::string& out, const Value& value, TypeKind kind);

// The inverse of AppendText(). Returns nullopt if `text` is invalid for `type`. Does not check size
// limits.
std::optional<Value> ParseText(std::string_view text, const Type& type, std::string& scratch);

// Rounds toward minus infinity, as calendar arithmetic needs.
constexpr int64_t FloorDivide(int64_t value, int64_t divisor) {
  return (value / divisor) - (value % divisor < 0 ? 1 : 0);
}

constexpr int64_t FloorModulo(int64_t value, int64_t divisor) {
  return (value % divisor) + (value % divisor < 0 ? divisor : 0);
}

}  // namespace tailrace
