#include "formats/connect_types.h"

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "common/strings.h"
#include "formats/connect_values.h"
#include "formats/types.h"
#include "model/types/array_literal.h"

namespace tailrace::formats {
namespace {

using Encoding = ConnectField::Encoding;

struct LogicalTypeMapping {
  Type type;
  Encoding encoding = Encoding::kText;
  int64_t unit = 0;
};

// By a logical type's name without its package, or else by Connect's own type.
const std::map<std::string_view, LogicalTypeMapping>& GetTypeMappings() {
  using enum TypeKind;
  constexpr int64_t kMilli = 1'000'000;
  constexpr int64_t kMicro = 1000;
  static const std::map<std::string_view, LogicalTypeMapping> mappings = {
      {"boolean", {{kBool}}},
      {"int8", {{kInteger, 8}}},
      {"int16", {{kInteger, 16}}},
      {"int32", {{kInteger, 32}}},
      {"int64", {{kInteger, 64}}},
      {"float", {{kFloat, 32}}},
      {"float32", {{kFloat, 32}}},
      {"double", {{kFloat, 64}}},
      {"float64", {{kFloat, 64}}},
      {"string", {{kText}}},
      {"bytes", {{kBytes}, Encoding::kBase64}},
      {"array", {{kJson}, Encoding::kArray}},
      {"Decimal", {{kDecimal}, Encoding::kUnscaled}},
      {"VariableScaleDecimal", {{kDecimal}, Encoding::kVariableScale}},
      {"Json", {{kJson}}},
      {"Uuid", {{kUuid}}},
      {"Bits", {{kText}, Encoding::kBits}},
      {"geometry.Geometry", {{kBytes}, Encoding::kGeometry}},
      {"geometry.Geography", {{kBytes}, Encoding::kGeometry}},
      {"geometry.Point", {{kBytes}, Encoding::kGeometry}},
      {"Date", {{kDate}, Encoding::kCount, kNanosPerDay}},
      {"Time", {{kTime, 0, 6}, Encoding::kCount, kMilli}},
      {"MicroTime", {{kTime, 0, 6}, Encoding::kCount, kMicro}},
      {"NanoTime", {{kTime, 0, 9}, Encoding::kCount, 1}},
      {"Timestamp", {{kTimestamp, 0, 6}, Encoding::kCount, kMilli}},
      {"MicroTimestamp", {{kTimestamp, 0, 6}, Encoding::kCount, kMicro}},
      {"NanoTimestamp", {{kTimestamp, 0, 9}, Encoding::kCount, 1}},
      {"MicroDuration", {{kInterval}, Encoding::kCount, kMicro}},
      {"NanoDuration", {{kInterval}, Encoding::kCount, 1}},
      {"Interval", {{kInterval}}},
      {"ZonedTimestamp", {{kTimestampTz, 0, 6}}},
      {"IsoDate", {{kDate}}},
      {"IsoTime", {{kTime, 0, 6}}},
      {"IsoTimestamp", {{kTimestamp, 0, 6}}},
      {"StructuredDate", {{kDate}, Encoding::kParts}},
      {"StructuredTime", {{kTime, 0, 6}, Encoding::kParts}},
      {"StructuredTimestamp", {{kTimestamp, 0, 6}, Encoding::kParts}},
      {"StructuredZonedTimestamp", {{kTimestampTz, 0, 6}, Encoding::kParts}},
      {"StructuredZonedTime", {{kText}, Encoding::kZonedTimeParts}},
      {"StructuredDuration", {{kInterval}, Encoding::kParts}}};
  return mappings;
}

LogicalTypeMapping FindTypeMapping(const JsonNode& schema, ConnectField::Database database) {
  using enum ConnectField::Database;
  std::string_view name = schema["name"].text;
  const bool logical = absl::ConsumePrefix(&name, "io.debezium.data.") ||
                       absl::ConsumePrefix(&name, "io.debezium.time.") ||
                       absl::ConsumePrefix(&name, "org.apache.kafka.connect.data.");
  if (!logical || !GetTypeMappings().contains(name)) name = schema["type"].text;
  const auto found = GetTypeMappings().find(name);
  LogicalTypeMapping mapping = found != GetTypeMappings().end()
                                   ? found->second
                                   : LogicalTypeMapping{{TypeKind::kJson}, Encoding::kJson};
  const auto parameter = [&](const char* key) {
    return ToNumber<int32_t>(schema["parameters"][key].text);
  };
  if (mapping.encoding == Encoding::kUnscaled) {
    if (!parameter("scale"))
      throw MakeMessageError("the event's schema has a decimal without a scale");
    mapping.unit = mapping.type.scale = *parameter("scale");
    mapping.type.size = parameter("connect.decimal.precision").value_or(0);
  } else if (mapping.encoding == Encoding::kBits) {
    // An unbounded bit string declares the maximum int32.
    constexpr int kMaxFixedLength = 1 << 24;
    const int length = parameter("length").value_or(0);
    mapping.unit = length <= kMaxFixedLength ? length : 0;
    if (database == kMysql) mapping.type = {TypeKind::kDecimal, 20};
  } else if (name == "geometry.Point" && database == kPostgres) {
    mapping = {{}, Encoding::kPoint};
  } else if (mapping.type.kind == TypeKind::kTime && mapping.encoding == Encoding::kCount &&
             database == kMysql) {
    // MySQL's TIME ranges from -838 to 838 hours.
    mapping.type = {TypeKind::kInterval, 0, 6, kClock};
  }
  return mapping;
}

}  // namespace

ConnectField::ConnectField(const JsonNode& schema, Database database, FieldDecoder& decoder)
    : name_(schema["field"].text) {
  const LogicalTypeMapping mapping = FindTypeMapping(schema, database);
  Type type = MakeNamedType(mapping.type);
  encoding_ = mapping.encoding;
  unit_ = mapping.unit;
  if (encoding_ == Encoding::kArray) {
    element_ = std::make_shared<ConnectField>(schema["items"], database, decoder);
    if (element_->encoding_ >= Encoding::kArray) {
      encoding_ = Encoding::kJson;
    } else {
      type = MakeArrayType(element_->type());
    }
  } else if (const JsonNode& type_parameter = schema["parameters"]["tailrace.type"];
             type_parameter.string()) {
    const Type stored = ParseStoredType(type_parameter.text);
    const bool is_temporal = encoding_ == Encoding::kCount && stored.kind >= TypeKind::kDate &&
                             stored.kind <= TypeKind::kInterval;
    if (encoding_ == Encoding::kText || stored.kind == type.kind || is_temporal) type = stored;
  }
  type_ = &decoder.Intern(type);
}

Field ConnectField::Decode(const JsonNode& value, FieldDecoder& decoder) const {
  if (value.null()) return {value.name, type_};
  if (const TypeKind kind = type_->kind;
      kind == TypeKind::kDate || kind == TypeKind::kTimestamp || kind == TypeKind::kTimestampTz) {
    if (const auto infinity = value.string() ? DecodeInfinity(value.text) : std::nullopt)
      return decoder.MakeField(value.name, *infinity, *type_);
  }
  // Converters can write decimals as numbers, and tailrace writes unrepresentable values as text.
  if (encoding_ == Encoding::kText || (encoding_ == Encoding::kUnscaled && value.number()) ||
      (encoding_ == Encoding::kCount && value.string()))
    return decoder.DecodeTyped(value, *type_);
  if (encoding_ == Encoding::kArray && value.array()) return DecodeArray(value, decoder);
  if (const std::optional<Value> read = DecodeValue(value, decoder))
    return decoder.MakeField(value.name, *read, *type_);
  throw MakeMessageError(
      fmt::format("the value is not the {} that its schema declares", type_->native))
      .WithLocation({.column = name_});
}

std::optional<Value> ConnectField::DecodeValue(const JsonNode& value, FieldDecoder& decoder) const {
  std::string& scratch = decoder.AcquireBuffer();
  switch (encoding_) {
    case Encoding::kBase64:
      if (!value.string() || !absl::Base64Unescape(value.text, &scratch)) return std::nullopt;
      return Bytes{scratch};
    case Encoding::kUnscaled:
      return DecodeUnscaled(value, unit_, scratch);
    case Encoding::kVariableScale:
      return DecodeVariableScale(value, scratch);
    case Encoding::kCount:
      return DecodeTemporalCount(value, unit_, type_->kind);
    case Encoding::kParts:
      return DecodeStructured(value, type_->kind);
    case Encoding::kZonedTimeParts:
      return DecodeStructuredZonedTime(value, scratch);
    case Encoding::kBits:
      return DecodeBits(value, unit_, type_->kind, scratch);
    case Encoding::kGeometry:
      return DecodeGeometry(value, scratch);
    case Encoding::kPoint:
      return DecodePoint(value, scratch);
    case Encoding::kJson:
      value.AppendJson(scratch);
      return Text{scratch};
    default:
      return std::nullopt;
  }
}

Field ConnectField::DecodeArray(const JsonNode& value, FieldDecoder& decoder) const {
  const Type* type = type_;
  std::string& text = decoder.AcquireBuffer();
  text += '{';
  for (const JsonNode& node : value) {
    if (text.size() > 1) text += ',';
    const Field element = element_->Decode(node, decoder);
    if (element.cell.null()) {
      text += "NULL";
      continue;
    }
    if (element.type != element_->type_)
      type = &decoder.Intern(GetCommonSupertype(*type, MakeArrayType(*element.type)));
    AppendElement(text, element.cell.bytes());
  }
  text += '}';
  return {value.name, type, Cell::FromBytes(text)};
}

}  // namespace tailrace::formats
