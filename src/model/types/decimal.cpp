#include "model/types/decimal.h"

#include <algorithm>

#include "common/strings.h"

namespace tailrace {

DecimalParts DecimalParts::Normalize() const {
  DecimalParts parts = *this;
  parts.whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  parts.fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
  parts.negative = negative && (!parts.whole.empty() || !parts.fraction.empty());
  return parts;
}

std::optional<DecimalParts> SplitDecimal(std::string_view digits) {
  DecimalParts parts{.negative = digits.starts_with('-')};
  digits.remove_prefix(parts.negative ? 1 : 0);
  const size_t point = digits.find('.');
  parts.whole = digits.substr(0, point);
  if (point != std::string_view::npos) parts.fraction = digits.substr(point + 1);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (parts.whole.empty() || !std::ranges::all_of(parts.whole, is_digit) ||
      !std::ranges::all_of(parts.fraction, is_digit)) {
    return std::nullopt;
  }
  return parts;
}

bool IsZeroPadded(std::string_view number) {
  const auto parts = SplitDecimal(number);
  return parts && parts->whole.size() > 1 && parts->whole.starts_with('0');
}

void AppendScaledDecimal(std::string& out, bool negative, std::string_view digits, int64_t scale) {
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  const int64_t whole = std::ssize(digits) - scale;
  if (negative) out += '-';
  if (whole <= 0 || digits.empty()) {
    out += '0';
  } else {
    out += digits.substr(0, whole);
    out.append(std::max<int64_t>(-scale, 0), '0');
  }
  if (scale <= 0) return;
  out += '.';
  out.append(std::max<int64_t>(-whole, 0), '0');
  out += digits.substr(std::max<int64_t>(whole, 0));
}

bool AppendPlainNumber(std::string& out, std::string_view number) {
  const size_t exponent_offset = std::min(number.find_first_of("eE"), number.size());
  const auto parts = SplitDecimal(number.substr(0, exponent_offset));
  std::string_view exponent_text =
      exponent_offset < number.size() ? number.substr(exponent_offset + 1) : "0";
  if (exponent_text.starts_with('+')) exponent_text.remove_prefix(1);
  const auto exponent = ToNumber<int16_t>(exponent_text);
  if (!parts || !exponent || std::abs(*exponent) > 1000) return false;
  AppendScaledDecimal(out, parts->negative, std::string(parts->whole).append(parts->fraction),
                      std::ssize(parts->fraction) - *exponent);
  return true;
}

}  // namespace tailrace
