#include "connectors/mysql/target/json_numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/strings.h"
#include "model/types/convert.h"

namespace tailrace::mysql {
namespace {

constexpr int kMaxExponent = 308;

// An unsigned number, as digits times a power of ten.
struct ScientificNumber {
  explicit ScientificNumber(std::string_view text) {
    const size_t e = std::min(text.find_first_of("eE"), text.size());
    const size_t point = std::min(text.find('.'), e);
    const std::string_view power =
        e < text.size() ? text.substr(e + (text.substr(e + 1).starts_with('+') ? 2 : 1)) : "0";
    digits = text.substr(0, e);
    std::erase(digits, '.');
    exponent = ToNumber<int16_t>(power).value_or(0) - static_cast<int>(digits.size() - point);
  }

  [[nodiscard]] std::string_view GetSignificantDigits() const {
    const size_t first = digits.find_first_not_of('0');
    return first == std::string::npos
               ? ""
               : std::string_view(digits).substr(first, digits.find_last_not_of('0') + 1 - first);
  }

  std::string digits;
  int exponent;
};

double ComputePowerOfTen(int exponent) {
  return ToNumber<double>(fmt::format("1e{}", exponent)).value_or(INFINITY);
}

// Returns the double that a server with the inexact parser produces for DIGITSeEXPONENT.
double EmulateServerParse(const ScientificNumber& number) {
  const size_t exact = std::min<size_t>(ToNumber<uint64_t>(number.digits.substr(0, 20)) ? 20 : 19,
                                        number.digits.size());
  auto value = static_cast<double>(ToNumber<uint64_t>(number.digits.substr(0, exact)).value_or(0));
  for (const char digit : number.digits.substr(exact)) {
    // volatile prevents a fused multiply-add, which the server does not use.
    const volatile double tenfold = value * 10;
    value = tenfold + (digit - '0');
  }
  if (number.exponent >= 0) return value * ComputePowerOfTen(number.exponent);
  if (number.exponent >= -kMaxExponent) return value / ComputePowerOfTen(-number.exponent);
  return value / ComputePowerOfTen(kMaxExponent) /
         ComputePowerOfTen(-number.exponent - kMaxExponent);
}

// Returns text that the inexact parser reads as `expected`. Empty if none is found, as for about
// one in 20,000 doubles with extreme exponents.
std::string FindRoundTripText(double expected, const ScientificNumber& shortest) {
  const auto format_number = [](const ScientificNumber& number) {
    return fmt::format("{}e{}", number.digits, number.exponent);
  };
  if (EmulateServerParse(shortest) == expected) return format_number(shortest);
  const long double step = expected - std::nextafter(expected, 0.0);
  for (int digits = 16; digits < 60; ++digits) {
    for (const long double steps : {0.0L, -0.5L, 0.5L, -1.0L, 1.0L}) {
      const ScientificNumber candidate(fmt::format("{:.{}e}", expected + (steps * step), digits));
      if (EmulateServerParse(candidate) == expected) return format_number(candidate);
    }
  }
  return {};
}

// `number` has no sign. Returns an empty string if it cannot be stored exactly.
std::string RewriteNumber(std::string_view number, bool negative, bool misreads) {
  if (const auto whole = ToNumber<uint64_t>(number);
      whole && (!negative || *whole <= uint64_t{1} << 63))
    return std::string(number);
  const std::optional<double> value = ToNumber<double>(number);
  if (!value) return {};
  std::array<char, 32> text{};
  const ScientificNumber shortest(
      {text.data(),
       std::to_chars(text.begin(), text.end(), *value, std::chars_format::scientific).ptr});
  if (shortest.GetSignificantDigits() != ScientificNumber(number).GetSignificantDigits()) return {};
  return misreads ? FindRoundTripText(*value, shortest) : std::string(number);
}

}  // namespace

std::string RewriteJsonNumbers(std::string_view json, const Type& type, bool misreads) {
  std::string exact;
  bool in_string = false;
  for (size_t at = 0; at < json.size();) {
    if (in_string || json[at] < '0' || json[at] > '9') {
      const size_t size = in_string && json[at] == '\\' ? 2 : 1;
      in_string = in_string != (json[at] == '"');
      exact += json.substr(at, size);
      at += size;
      continue;
    }
    const std::string_view number =
        json.substr(at, json.find_first_not_of("0123456789.eE+-", at) - at);
    const std::string rewritten = RewriteNumber(number, exact.ends_with('-'), misreads);
    if (rewritten.empty()) throw MakeConversionError(Text{number}, TypeKind::kText, type);
    exact += rewritten;
    at += number.size();
  }
  return exact;
}

}  // namespace tailrace::mysql
