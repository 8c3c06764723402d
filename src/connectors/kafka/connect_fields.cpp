#include "connectors/kafka/connect_fields.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "common/strings.h"
#include "formats/debezium_sentinels.h"
#include "model/state/serialization.h"
#include "model/types/decimal.h"

namespace tailrace::kafka {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 18> kFieldTypeNames{{
    {"string", ""},
    {"boolean", ""},
    {"int8", ""},
    {"int16", ""},
    {"int32", ""},
    {"int64", ""},
    {"float", ""},
    {"double", ""},
    {"bytes", "org.apache.kafka.connect.data.Decimal"},
    {"bytes", ""},
    {"string", "io.debezium.data.Json"},
    {"string", "io.debezium.data.Uuid"},
    {"int32", "io.debezium.time.Date"},
    {"int64", "io.debezium.time.MicroTime"},
    {"int64", "io.debezium.time.NanoTime"},
    {"int64", "io.debezium.time.MicroTimestamp"},
    {"int64", "io.debezium.time.NanoTimestamp"},
    {"string", "io.debezium.time.ZonedTimestamp"},
}};

using formats::kNegativeInfinityMicros;
using formats::kPositiveInfinityMicros;

// The years 1 to 9999. ISO 8601 parsers disagree outside this range.
constexpr int64_t kFirstIsoSecond = -62'135'596'800;
constexpr int64_t kLastIsoSecond = 253'402'300'799;

template <typename Int = int64_t>
bool AppendInteger(std::string& out, int64_t number) {
  if (!std::in_range<Int>(number)) return false;
  const fmt::format_int digits(number);
  out.append(digits.data(), digits.size());
  return true;
}

bool AppendBase64(std::string& out, std::string_view bytes) {
  ((out += '"') += absl::Base64Escape(bytes)) += '"';
  return true;
}

// Appends the unscaled value in minimal-length two's complement, as base64.
bool AppendUnscaled(std::string& out, std::string_view digits, size_t scale) {
  const std::optional<DecimalParts> split = SplitDecimal(digits);
  if (!split) return false;
  const DecimalParts parts = split->Normalize();
  if (parts.fraction.size() > scale) return false;
  std::string bytes(1, '\0');  // Little-endian; the last byte is reserved for the sign.
  const auto shift_in = [&](char digit) {
    unsigned carry = digit - '0';
    for (char& byte : bytes) {
      carry += static_cast<uint8_t>(byte) * 10U;
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
    if (bytes.back() != '\0') bytes += '\0';
  };
  std::ranges::for_each(parts.whole, shift_in);
  for (size_t index = 0; index < scale; ++index)
    shift_in(index < parts.fraction.size() ? parts.fraction[index] : '0');
  for (unsigned carry = 1; char& byte : bytes) {
    if (!parts.negative) break;
    carry += static_cast<uint8_t>(~byte);
    byte = static_cast<char>(carry);
    carry >>= 8;
  }
  if (bytes.size() > 1 && ((bytes[bytes.size() - 2] ^ bytes.back()) & 0x80) == 0) bytes.pop_back();
  std::ranges::reverse(bytes);
  return AppendBase64(out, bytes);
}

bool AppendTicks(std::string& out, Timestamp timestamp, ConnectFieldType field_type) {
  const bool micros = field_type == ConnectFieldType::kMicroTimestamp;
  if (timestamp.infinite())
    return micros && AppendInteger(out, timestamp.seconds > 0 ? kPositiveInfinityMicros
                                                              : kNegativeInfinityMicros);
  const int64_t tick = micros ? 1000 : 1;
  int64_t ticks = 0;
  return timestamp.nanos % tick == 0 &&
         !__builtin_mul_overflow(timestamp.seconds, 1'000'000'000 / tick, &ticks) &&
         !__builtin_add_overflow(ticks, timestamp.nanos / tick, &ticks) &&
         ticks < kPositiveInfinityMicros && ticks > kNegativeInfinityMicros &&
         AppendInteger(out, ticks);
}

bool AppendZonedTimestamp(std::string& out, Timestamp timestamp) {
  if (!timestamp.infinite() &&
      (timestamp.seconds < kFirstIsoSecond || timestamp.seconds > kLastIsoSecond))
    return false;
  out += '"';
  const size_t start = out.size();
  AppendText(out, timestamp, TypeKind::kTimestamp);
  if (!timestamp.infinite()) {
    out[out.find(' ', start)] = 'T';
    out += 'Z';
  }
  out += '"';
  return true;
}

// Value visitor for the field types that are not encoded as canonical text.
struct FieldWriter {
  std::string& out;
  const Type& type;
  ConnectFieldType field_type;

  bool operator()(bool value) const {
    if (field_type == ConnectFieldType::kBoolean) out += value ? "true" : "false";
    return field_type == ConnectFieldType::kBoolean;
  }

  bool operator()(int64_t value) const {
    if (field_type == ConnectFieldType::kInt8) return AppendInteger<int8_t>(out, value);
    if (field_type == ConnectFieldType::kInt16) return AppendInteger<int16_t>(out, value);
    if (field_type == ConnectFieldType::kInt32) return AppendInteger<int32_t>(out, value);
    return field_type == ConnectFieldType::kInt64 && AppendInteger(out, value);
  }

  template <std::floating_point Float>
  bool operator()(Float value) const {
    if (field_type !=
        (std::is_same_v<Float, float> ? ConnectFieldType::kFloat : ConnectFieldType::kDouble))
      return false;
    if (!std::isfinite(value)) return AppendField(out, value, type, ConnectFieldType::kText);
    const size_t start = out.size();
    AppendText(out, value, TypeKind::kFloat);
    // As an integer, a negative zero would lose its sign.
    if (out.find_first_of(".e", start) == std::string::npos) out += ".0";
    return true;
  }

  bool operator()(Decimal value) const {
    return field_type == ConnectFieldType::kDecimal &&
           AppendUnscaled(out, value.digits, type.scale);
  }

  bool operator()(Bytes value) const {
    return field_type == ConnectFieldType::kBytes && AppendBase64(out, value.bytes);
  }

  bool operator()(Timestamp value) const {
    if (field_type == ConnectFieldType::kZonedTimestamp) return AppendZonedTimestamp(out, value);
    if (field_type == ConnectFieldType::kMicroTimestamp ||
        field_type == ConnectFieldType::kNanoTimestamp)
      return AppendTicks(out, value, field_type);
    return field_type == ConnectFieldType::kDate &&
           value.seconds % Timestamp::kSecondsPerDay == 0 && value.nanos == 0 &&
           AppendInteger<int32_t>(out, value.seconds / Timestamp::kSecondsPerDay);
  }

  bool operator()(TimeOfDay value) const {
    if (field_type == ConnectFieldType::kNanoTime) return AppendInteger(out, value.nanos);
    return field_type == ConnectFieldType::kMicroTime && value.nanos % 1000 == 0 &&
           AppendInteger(out, value.nanos / 1000);
  }

  bool operator()(Text /*value*/) const { return false; }
  bool operator()(Interval /*value*/) const { return false; }
  bool operator()(Uuid /*value*/) const { return false; }
};

}  // namespace

ConnectFieldType GetFieldType(const Type& type) {
  if (type.modifier == kLenient) return ConnectFieldType::kText;
  const bool nanos = type.scale > 6;
  switch (type.kind) {
    case TypeKind::kBool:
      return ConnectFieldType::kBoolean;
    case TypeKind::kInteger:
      if (type.size > 32 || type.size == 0) return ConnectFieldType::kInt64;
      if (type.size > 16) return ConnectFieldType::kInt32;
      return type.size > 8 ? ConnectFieldType::kInt16 : ConnectFieldType::kInt8;
    case TypeKind::kFloat:
      return type.size == 32 ? ConnectFieldType::kFloat : ConnectFieldType::kDouble;
    case TypeKind::kDecimal:
      return type.size > 0 && type.scale >= 0 && type.scale <= type.size
                 ? ConnectFieldType::kDecimal
                 : ConnectFieldType::kText;
    case TypeKind::kBytes:
      return ConnectFieldType::kBytes;
    case TypeKind::kJson:
      return ConnectFieldType::kJson;
    case TypeKind::kUuid:
      return ConnectFieldType::kUuid;
    case TypeKind::kDate:
      return ConnectFieldType::kDate;
    case TypeKind::kTime:
      return nanos ? ConnectFieldType::kNanoTime : ConnectFieldType::kMicroTime;
    case TypeKind::kTimestamp:
      return nanos ? ConnectFieldType::kNanoTimestamp : ConnectFieldType::kMicroTimestamp;
    case TypeKind::kTimestampTz:
      return ConnectFieldType::kZonedTimestamp;
    default:
      return ConnectFieldType::kText;
  }
}

std::string_view GetConnectTypeName(ConnectFieldType field_type) {
  return kFieldTypeNames.at(static_cast<size_t>(field_type)).first;
}
std::string_view GetLogicalTypeName(ConnectFieldType field_type) {
  return kFieldTypeNames.at(static_cast<size_t>(field_type)).second;
}

std::string FormatFieldSchema(const Column& column, ConnectFieldType field_type, bool optional) {
  Json field{{"type", GetConnectTypeName(field_type)}, {"optional", optional}};
  if (!GetLogicalTypeName(field_type).empty()) {
    field["name"] = GetLogicalTypeName(field_type);
    field["version"] = 1;
  }
  Json& parameters = field["parameters"];
  if (field_type == ConnectFieldType::kDecimal) {
    parameters["scale"] = std::to_string(column.type.scale);
    parameters["connect.decimal.precision"] = std::to_string(column.type.size);
  }
  parameters["tailrace.type"] = DumpJson(column.type);
  field["field"] = column.name;
  return DumpJson(field);
}

bool AppendField(std::string& out, const Value& value, const Type& type,
                 ConnectFieldType field_type) {
  if (field_type != ConnectFieldType::kText && field_type != ConnectFieldType::kJson &&
      field_type != ConnectFieldType::kUuid)
    return std::visit(FieldWriter{out, type, field_type}, value);
  if (const auto* text = std::get_if<Text>(&value)) {
    AppendQuoted(out, text->text);
  } else {
    std::string canonical;
    AppendText(canonical, value, type.kind);
    AppendQuoted(out, canonical);
  }
  return true;
}

void AppendQuoted(std::string& out, std::string_view text) {
  if (!IsUtf8(text)) {
    throw Error(ErrorKind::kRow, {.message = "the text is not UTF-8, which JSON requires",
                                  .hint = "correct the value at the source"});
  }
  // These escapes must not change: partitioning and compaction depend on the bytes of a key.
  AppendJsonString(out, text, /*short_escapes=*/"\n\r\t");
}

}  // namespace tailrace::kafka
