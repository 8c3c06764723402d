#include "model/types/convert.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "common/strings.h"
#include "model/types/array_literal.h"
#include "model/types/decimal.h"

namespace tailrace {
namespace {

std::string FormatValueAsText(const Value& value, TypeKind kind) {
  std::string text;
  AppendText(text, value, kind);
  return text;
}

std::optional<Value> ConvertNumber(const Value& value, const Type& to, std::string& scratch) {
  if (const auto* narrow = std::get_if<float>(&value); narrow && to.kind == TypeKind::kFloat) {
    return static_cast<double>(*narrow);
  }
  if (const auto* wide = std::get_if<double>(&value); wide && to.kind == TypeKind::kFloat) {
    const auto narrow = static_cast<float>(*wide);
    if (narrow == *wide || std::isnan(*wide)) return narrow;
    return {};
  }
  scratch = FormatPlainNumber(value);
  std::string_view digits = scratch;
  if (to.kind == TypeKind::kInteger) digits = digits.substr(0, digits.find('.'));
  auto converted = ParseText(digits, to, scratch);
  if (converted && !IsSameNumber(FormatPlainNumber(*converted), scratch)) return {};
  return converted;
}

std::optional<Value> ConvertArray(std::string_view array, const Type& from, const Type& to,
                                  std::string& scratch) {
  const ArrayShape shape = GetArrayShape(array);
  if (to.size != 0 && shape.depth != 0 && (shape.depth != to.size || !shape.starts_at_one)) {
    return {};
  }
  scratch = RewriteArray(array, "{}", [&](std::string_view text) {
    if (GetTypeCompatibility(*from.element, *to.element) == TypeCompatibility::kAssignable)
      return std::string(text);
    std::string parsed;
    std::string converted;
    const auto element = ParseText(text, *from.element, parsed);
    if (to.element->kind == TypeKind::kText && from.element->kind != TypeKind::kBytes) {
      return FormatValueAsText(Convert(Text{text}, Type{}, *to.element, converted),
                               TypeKind::kText);
    }
    if (!element) throw MakeConversionError(Text{text}, TypeKind::kText, *to.element);
    return FormatValueAsText(Convert(*element, *from.element, *to.element, converted),
                             to.element->kind);
  });
  return Text{scratch};
}

std::optional<Value> ConvertKind(const Value& value, const Type& from, const Type& to,
                                 std::string& scratch) {
  if (to.kind == TypeKind::kArray)
    return ConvertArray(std::get<Text>(value).text, from, to, scratch);
  if (const auto* bytes = std::get_if<Bytes>(&value); bytes && to.kind == TypeKind::kText) {
    if (!IsUtf8(bytes->bytes)) return {};
    return ConvertKind(Text{bytes->bytes}, Type{}, to, scratch);
  }
  if (from.modifier == kLenient && std::holds_alternative<Text>(value)) {
    const bool is_preserved = to.modifier == kLenient && to.scale >= from.scale &&
                              (to.kind == TypeKind::kDate) == (from.kind == TypeKind::kDate);
    return is_preserved || to.kind == TypeKind::kText ? std::optional(value) : std::nullopt;
  }
  if (to.modifier == kPadded && from.modifier != kPadded &&
      FormatValueAsText(value, from.kind).ends_with(' ')) {
    return {};
  }
  if (from.kind == to.kind && (to.kind != TypeKind::kFloat || from.size == to.size)) return value;
  if (to.kind == TypeKind::kText) {
    if (std::holds_alternative<Text>(value)) return value;
    scratch = FormatValueAsText(value, from.kind);
    return Text{scratch};
  }
  if (const auto* text = std::get_if<Text>(&value)) {
    // "007" is not 7: the text must equal the formatted value exactly.
    if (to.kind == TypeKind::kDecimal && IsZeroPadded(text->text)) return {};
    const auto parsed = ParseText(text->text, to, scratch);
    return parsed && FormatValueAsText(*parsed, to.kind) == text->text ? parsed : std::nullopt;
  }
  if (std::holds_alternative<Timestamp>(value)) return value;
  if (const auto* time = std::get_if<TimeOfDay>(&value)) {
    if (time->nanos % 1000 != 0) return {};
    return Interval{.micros = time->nanos / 1000};
  }
  if (const auto* interval = std::get_if<Interval>(&value)) {
    if (interval->micros < 0 || interval->micros > Timestamp::kSecondsPerDay * 1'000'000) return {};
    return TimeOfDay{interval->micros * 1000};
  }
  if (const auto* flag = std::get_if<bool>(&value)) return int64_t{*flag ? 1 : 0};
  if (to.kind == TypeKind::kBool) {
    const auto number = std::get<int64_t>(value);
    return number == 0 || number == 1 ? std::optional<Value>(number == 1) : std::nullopt;
  }
  return ConvertNumber(value, to, scratch);
}

bool FitsDecimalType(Decimal decimal, const Type& type) {
  const auto parts = SplitDecimal(decimal.digits);
  // A target without NaN support rejects the value itself.
  if (type.size == 0 || !parts) return true;
  const DecimalParts digits = parts->Normalize();
  if (digits.whole.empty() && digits.fraction.empty()) return true;
  // Either count is negative if the significant digits do not reach the decimal point: 1200 needs a
  // scale of -2.
  const auto scale = digits.fraction.empty()
                         ? static_cast<int>(digits.whole.find_last_not_of('0') + 1) -
                               static_cast<int>(digits.whole.size())
                         : static_cast<int>(digits.fraction.size());
  const auto integer_digits = digits.whole.empty()
                                  ? -static_cast<int>(digits.fraction.find_first_not_of('0'))
                                  : static_cast<int>(digits.whole.size());
  return scale <= type.scale && integer_digits <= type.size - type.scale;
}

bool FitsFractionalScale(int64_t nanos, int scale) {
  for (int digit = 9; digit > scale; --digit, nanos /= 10) {
    if (nanos % 10 != 0) return false;
  }
  return true;
}

// An engine that parses JSON keeps only the last of several members with the same key.
bool HasDuplicateJsonKey(std::string_view json) {
  using Event = nlohmann::json::parse_event_t;
  std::vector<std::set<std::string>> objects;
  bool has_duplicate = false;
  const auto on_event = [&](int /*depth*/, Event event, const nlohmann::json& parsed) {
    if (event == Event::object_start) objects.emplace_back();
    if (event == Event::object_end) objects.pop_back();
    if (event == Event::key && !objects.back().insert(parsed.get<std::string>()).second) {
      has_duplicate = true;
    }
    return true;
  };
  std::ignore = nlohmann::json::parse(json, on_event, /*allow_exceptions=*/false);
  return has_duplicate;
}

bool FitsType(const Value& value, const Type& type) {
  if (type.modifier == kLenient && std::holds_alternative<Text>(value)) return true;
  switch (type.kind) {
    case TypeKind::kInteger: {
      const int64_t high_bits = std::get<int64_t>(value) >> (type.size - 1);
      return high_bits == 0 || high_bits == -1;
    }
    case TypeKind::kDecimal:
      return FitsDecimalType(std::get<Decimal>(value), type);
    case TypeKind::kText:
      return type.size == 0 ||
             std::cmp_less_equal(CountCharacters(std::get<Text>(value).text), type.size);
    case TypeKind::kJson:
      return type.modifier.empty() || !HasDuplicateJsonKey(std::get<Text>(value).text);
    case TypeKind::kDate: {
      const auto timestamp = std::get<Timestamp>(value);
      return timestamp.infinite() ||
             (timestamp.seconds % Timestamp::kSecondsPerDay == 0 && timestamp.nanos == 0);
    }
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return FitsFractionalScale(std::get<Timestamp>(value).nanos, type.scale);
    case TypeKind::kTime:
      return FitsFractionalScale(std::get<TimeOfDay>(value).nanos, type.scale);
    case TypeKind::kInterval: {
      const auto interval = std::get<Interval>(value);
      return type.modifier != kClock ||
             (interval.months == 0 && interval.days == 0 &&
              FitsFractionalScale(interval.micros % 1'000'000 * 1000, type.scale));
    }
    default:
      return true;
  }
}

}  // namespace

std::string FormatPlainNumber(const Value& number) {
  std::array<char, 400> digits{};  // The smallest double needs 326 characters.
  const auto fixed = [&](auto value) {
    if (!std::isfinite(value)) return FormatValueAsText(number, TypeKind::kFloat);
    const auto end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed);
    return std::string(digits.begin(), end.ptr);
  };
  if (const auto* value = std::get_if<float>(&number)) return fixed(*value);
  if (const auto* value = std::get_if<double>(&number)) return fixed(*value);
  return FormatValueAsText(number, TypeKind::kDecimal);
}

bool IsSameNumber(std::string_view left, std::string_view right) {
  const auto left_parts = SplitDecimal(left);
  const auto right_parts = SplitDecimal(right);
  return left_parts && right_parts ? left_parts->Normalize() == right_parts->Normalize()
                                   : left == right;
}

Value Convert(const Value& value, const Type& from, const Type& to, std::string& scratch) {
  const std::optional<Value> converted = ConvertKind(value, from, to, scratch);
  if (!converted || !FitsType(*converted, to)) throw MakeConversionError(value, from.kind, to);
  return *converted;
}

Error MakeConversionError(const Value& value, TypeKind kind, const Type& to) {
  const std::string text = FormatValueAsText(value, kind);
  const std::string_view excerpt = TruncateUtf8(text, 60);
  const bool is_bytes = std::holds_alternative<Bytes>(value);
  return Error(
      ErrorKind::kRow,
      {.message = fmt::format("the value '{}{}' does not fit the target's type {} exactly", excerpt,
                              excerpt.size() < text.size() ? "..." : "", to.native),
       .hint = fmt::format("change the target column to a type that can store the value "
                           "({}), then run the command again",
                           is_bytes ? "a binary type stores any bytes, and text only UTF-8"
                                    : "text can store any value")});
}

}  // namespace tailrace
