#include "formats/connect_values.h"

#include <absl/strings/escaping.h>
#include <absl/time/civil_time.h>
#include <fmt/format.h>
#include <openssl/bn.h>

#include <algorithm>
#include <memory>

#include "common/bytes.h"
#include "common/strings.h"
#include "formats/debezium_sentinels.h"
#include "model/types/decimal.h"
#include "model/types/time_format.h"

namespace tailrace::formats {
namespace {

constexpr int64_t kBillion = 1'000'000'000;

// The values that PostgreSQL's JDBC infinities become in each conversion path. They are outside
// PostgreSQL's range, or at its limits.
struct InfinitySentinels {
  TypeKind kind;
  int64_t positive;
  int64_t negative;
};
constexpr std::array<InfinitySentinels, 5> kInfinities{
    {{TypeKind::kDate, -2'147'472'692, -2'147'472'691},
     {TypeKind::kDate, -622'191'234, -625'821'272},
     {TypeKind::kTimestamp, kPositiveInfinityMicros, kNegativeInfinityMicros},
     {TypeKind::kTimestamp, INT64_MAX, INT64_MIN},
     {TypeKind::kTimestamp, 9'223'372'036'825'200, -9'223'372'036'832'400}}};

// Returns 0 if member `name` is missing.
int64_t GetIntMember(const JsonNode& parts, std::string_view name) {
  return ToNumber<int32_t>(parts[name].text).value_or(0);
}

int64_t GetSecondsOfDay(const JsonNode& parts) {
  return (GetIntMember(parts, "hour") * 3600) + (GetIntMember(parts, "minute") * 60) +
         GetIntMember(parts, "second");
}

std::optional<Value> NanosToValue(__int128_t nanos, TypeKind kind) {
  if (kind == TypeKind::kTime) {
    if (nanos < 0 || nanos > kNanosPerDay) return std::nullopt;
    return TimeOfDay{static_cast<int64_t>(nanos)};
  }
  if (kind == TypeKind::kInterval) {
    const auto micros = static_cast<int64_t>(nanos / 1000);
    if (__int128_t{micros} * 1000 != nanos) return std::nullopt;
    return Interval{.micros = micros};
  }
  const auto fraction = static_cast<int32_t>(((nanos % kBillion) + kBillion) % kBillion);
  const __int128_t seconds = (nanos - fraction) / kBillion;
  constexpr int64_t kMaxSeconds = 300'000'000'000'000;  // The last year that can be formatted.
  if (seconds > kMaxSeconds || seconds < -kMaxSeconds) return std::nullopt;
  return Timestamp{static_cast<int64_t>(seconds), fraction};
}

std::optional<Value> DecodeStructuredDuration(const JsonNode& parts) {
  const __int128_t seconds = (__int128_t{GetIntMember(parts, "hours")} * 3600) +
                             (__int128_t{GetIntMember(parts, "minutes")} * 60) +
                             ToNumber<int64_t>(parts["seconds"].text).value_or(0);
  std::optional<Value> interval =
      NanosToValue((seconds * kBillion) + GetIntMember(parts, "nanos"), TypeKind::kInterval);
  const int64_t months = (GetIntMember(parts, "years") * 12) + GetIntMember(parts, "months");
  if (!interval || !std::in_range<int32_t>(months)) return std::nullopt;
  return Interval{static_cast<int32_t>(months), static_cast<int32_t>(GetIntMember(parts, "days")),
                  std::get<Interval>(*interval).micros};
}

// Appends the big-endian two's complement integer `bytes`, divided by 10^scale. Returns false if
// `bytes` is empty or the result would exceed the digit limit.
bool AppendUnscaled(std::string& out, std::string_view bytes, int64_t scale) {
  constexpr int64_t kMaxDigits = 150'000;  // Exceeds the precision of every supported database.
  if (bytes.empty() || std::ssize(bytes) > kMaxDigits / 2 || scale > kMaxDigits ||
      scale < -kMaxDigits)
    return false;
  const bool negative = static_cast<int8_t>(bytes[0]) < 0;
  if (bytes.size() <= sizeof(uint64_t)) {
    uint64_t bits = negative ? UINT64_MAX : 0;
    for (const char byte : bytes) bits = (bits << 8) | static_cast<uint8_t>(byte);
    AppendScaledDecimal(out, negative, fmt::format_int(negative ? -bits : bits).c_str(), scale);
    return true;
  }
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> number(
      BN_signed_bin2bn(reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin())),
                       static_cast<int>(bytes.size()), nullptr),
      BN_free);
  char* digits = number ? BN_bn2dec(number.get()) : nullptr;
  if (digits == nullptr) throw std::bad_alloc();
  AppendScaledDecimal(out, negative, digits + (negative ? 1 : 0), scale);
  OPENSSL_free(digits);
  return true;
}

}  // namespace

std::optional<Value> DecodeTemporalCount(const JsonNode& count, int64_t unit_nanos, TypeKind kind) {
  const auto units = ToNumber<int64_t>(count.text);
  if (!units) return std::nullopt;
  // Debezium saturates an interval that overflows to these values.
  if (kind == TypeKind::kInterval && (*units == INT64_MAX || *units == INT64_MIN))
    return std::nullopt;
  for (const InfinitySentinels& sentinels : kInfinities) {
    // The last pair applies only to milliseconds; in finer units those are ordinary times.
    if (sentinels.kind != kind || (&sentinels == &kInfinities.back() && unit_nanos != 1'000'000))
      continue;
    if (*units == sentinels.positive) return Timestamp{Timestamp::kInfinity};
    if (*units == sentinels.negative) return Timestamp{-Timestamp::kInfinity};
  }
  return NanosToValue(__int128_t{*units} * unit_nanos, kind);
}

std::optional<Value> DecodeInfinity(std::string_view iso) {
  for (const std::string_view plus :
       {"-5877611-06-21", "+292278994-08-1", "+294247-01-10T04:00:25.2"}) {
    if (iso.starts_with(plus)) return Timestamp{Timestamp::kInfinity};
  }
  for (const std::string_view minus :
       {"-5877611-06-22", "+292269055-12-0", "-290308-12-21T19:59:27.6"}) {
    if (iso.starts_with(minus)) return Timestamp{-Timestamp::kInfinity};
  }
  return std::nullopt;
}

std::optional<Value> DecodeStructured(const JsonNode& parts, TypeKind kind) {
  if (!parts.object()) return std::nullopt;
  if (const JsonNode& special = parts["specialValue"]; !special.null()) {
    const bool positive = special.text == "POSITIVE_INFINITY";
    if (kind == TypeKind::kTime || (!positive && special.text != "NEGATIVE_INFINITY"))
      return std::nullopt;
    if (kind == TypeKind::kInterval) return positive ? kInfiniteInterval : kMinusInfiniteInterval;
    return Timestamp{positive ? Timestamp::kInfinity : -Timestamp::kInfinity};
  }
  if (kind == TypeKind::kInterval) return DecodeStructuredDuration(parts);
  int64_t seconds = GetSecondsOfDay(parts) - GetIntMember(parts, "offsetSeconds");
  if (kind != TypeKind::kTime) {
    const absl::CivilSecond day(GetIntMember(parts, "year"), GetIntMember(parts, "month"),
                                GetIntMember(parts, "day"));
    if (day.month() != GetIntMember(parts, "month") || day.day() != GetIntMember(parts, "day"))
      return std::nullopt;
    seconds += day - absl::CivilSecond();
  }
  return NanosToValue((__int128_t{seconds} * kBillion) + GetIntMember(parts, "nanos"), kind);
}

std::optional<Value> DecodeStructuredZonedTime(const JsonNode& parts, std::string& scratch) {
  const auto time =
      NanosToValue((__int128_t{GetSecondsOfDay(parts)} * kBillion) + GetIntMember(parts, "nanos"),
                   TypeKind::kTime);
  if (!parts.object() || !time) return std::nullopt;
  AppendTimeOfDay(scratch, std::get<TimeOfDay>(*time));
  const int64_t offset = GetIntMember(parts, "offsetSeconds");
  const int64_t size = std::abs(offset);
  scratch += fmt::format("{}{:02}", offset < 0 ? '-' : '+', size / 3600);
  if (size % 3600 != 0) scratch += fmt::format(":{:02}", size / 60 % 60);
  if (size % 60 != 0) scratch += fmt::format(":{:02}", size % 60);
  return Text{scratch};
}

std::optional<Value> DecodeUnscaled(const JsonNode& base64, int64_t scale, std::string& scratch) {
  std::string bytes;
  if (!base64.string() || !absl::Base64Unescape(base64.text, &bytes) ||
      !AppendUnscaled(scratch, bytes, scale))
    return std::nullopt;
  return Decimal{scratch};
}

std::optional<Value> DecodeVariableScale(const JsonNode& decimal, std::string& scratch) {
  const auto scale = ToNumber<int32_t>(decimal["scale"].text);
  return scale ? DecodeUnscaled(decimal["value"], *scale, scratch) : std::nullopt;
}

std::optional<Value> DecodeBits(const JsonNode& base64, int64_t length, TypeKind kind,
                                std::string& scratch) {
  std::string bytes;  // Little-endian.
  if (!base64.string() || !absl::Base64Unescape(base64.text, &bytes)) return std::nullopt;
  bytes += '\0';
  std::ranges::reverse(bytes);
  if (kind == TypeKind::kDecimal)
    return AppendUnscaled(scratch, bytes, 0) ? std::optional<Value>(Decimal{scratch})
                                             : std::nullopt;
  for (const char byte : bytes) scratch += fmt::format("{:08b}", static_cast<uint8_t>(byte));
  scratch.erase(0, scratch.find('1'));
  scratch.insert(0, std::max<int64_t>(length - std::ssize(scratch), 0), '0');
  return Text{scratch};
}

std::optional<Value> DecodeGeometry(const JsonNode& geometry, std::string& scratch) {
  if (!geometry["wkb"].string() || !absl::Base64Unescape(geometry["wkb"].text, &scratch) ||
      scratch.size() < 5)
    return std::nullopt;
  constexpr char kHasSrid = 0x20;
  const bool little_endian = scratch[0] == 1;
  char& flags = scratch[little_endian ? 4 : 1];
  if (const int64_t srid = GetIntMember(geometry, "srid"); srid != 0 && (flags & kHasSrid) == 0) {
    flags |= kHasSrid;
    std::string bytes;
    AppendBigEndian(bytes, static_cast<int32_t>(srid));
    if (little_endian) std::ranges::reverse(bytes);
    scratch.insert(5, bytes);
  }
  return Bytes{scratch};
}

std::optional<Value> DecodePoint(const JsonNode& point, std::string& scratch) {
  for (const char* axis : {"x", "y"}) {
    const auto number = ToNumber<double>(point[axis].text);
    if (!number) return std::nullopt;
    scratch += scratch.empty() ? '(' : ',';
    AppendText(scratch, *number, TypeKind::kFloat);
  }
  scratch += ')';
  return Text{scratch};
}

bool IsPlaceholder(const JsonNode& value) {
  // As text, as bytes in two modes, and as an hstore.
  static const std::array<std::string, 4> strings{
      std::string(kUnavailableValue), absl::Base64Escape(kUnavailableValue),
      absl::BytesToHexString(kUnavailableValue),
      fmt::format(R"({{"{0}":"{0}"}})", kUnavailableValue)};
  if (value.string()) return std::ranges::contains(strings, value.text);
  if (value.subtree_size == 2) {
    constexpr std::string_view kAsUuid = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
    const JsonNode& only = *value.begin();
    return (value.array() || only.name == kUnavailableValue) &&
           (only.text == kAsUuid || IsPlaceholder(only));
  }
  if (!value.array() || value.subtree_size != kUnavailableValue.size() + 1) return false;
  for (size_t index = 0; const JsonNode& byte : value) {
    if (ToNumber<int>(byte.text) != kUnavailableValue[index++]) return false;
  }
  return true;
}

}  // namespace tailrace::formats
