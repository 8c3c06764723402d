#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tailrace {

// The digits of a finite number, possibly with leading and trailing zeros.
struct DecimalParts {
  bool negative = false;
  std::string_view whole;
  std::string_view fraction;

  bool operator==(const DecimalParts&) const = default;

  // Returns a copy without insignificant zeros, and without a sign if the number is zero.
  [[nodiscard]] DecimalParts Normalize() const;
};

// Returns nullopt for NaN, the infinities and text that is not a plain decimal number.
std::optional<DecimalParts> SplitDecimal(std::string_view digits);
// Returns whether `number` has a redundant leading zero, as "007.5" does.
bool IsZeroPadded(std::string_view number);

// Appends the integer `digits` divided by 10^scale.
void AppendScaledDecimal(std::string& out, bool negative, std::string_view digits, int64_t scale);
// Appends `number` in plain notation. Returns false if it is not a number, or if the magnitude of
// its exponent exceeds 1000.
bool AppendPlainNumber(std::string& out, std::string_view number);

}  // namespace tailrace
