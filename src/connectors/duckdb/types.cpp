#include "connectors/duckdb/types.h"

#include <map>

#include "sql/spi/ansi_sql.h"
#include "sql/spi/type_name.h"

namespace tailrace::duckdb {
namespace {

constexpr int kMaxPrecision = 38;

Type ParseScalar(std::string_view native) {
  // Some integer types are mapped to decimals; DuckDB itself rejects a value outside their range.
  static const std::map<std::string_view, Type> types = {
      {"BOOLEAN", {.kind = TypeKind::kBool}},
      {"TINYINT", {.kind = TypeKind::kInteger, .size = 8}},
      {"SMALLINT", {.kind = TypeKind::kInteger, .size = 16}},
      {"INTEGER", {.kind = TypeKind::kInteger, .size = 32}},
      {"BIGINT", {.kind = TypeKind::kInteger, .size = 64}},
      {"UTINYINT", {.kind = TypeKind::kDecimal, .size = 3}},
      {"USMALLINT", {.kind = TypeKind::kDecimal, .size = 5}},
      {"UINTEGER", {.kind = TypeKind::kDecimal, .size = 10}},
      {"UBIGINT", {.kind = TypeKind::kDecimal, .size = 20}},
      {"HUGEINT", {.kind = TypeKind::kDecimal, .size = kMaxPrecision + 1}},
      {"UHUGEINT", {.kind = TypeKind::kDecimal, .size = kMaxPrecision + 1}},
      {"FLOAT", {.kind = TypeKind::kFloat, .size = 32}},
      {"DOUBLE", {.kind = TypeKind::kFloat, .size = 64}},
      {"VARCHAR", {.kind = TypeKind::kText}},
      {"JSON", {.kind = TypeKind::kJson}},
      {"BLOB", {.kind = TypeKind::kBytes}},
      {"DATE", {.kind = TypeKind::kDate}},
      {"TIME", {.kind = TypeKind::kTime, .scale = 6}},
      {"TIMESTAMP_S", {.kind = TypeKind::kTimestamp}},
      {"TIMESTAMP_MS", {.kind = TypeKind::kTimestamp, .scale = 3}},
      {"TIMESTAMP", {.kind = TypeKind::kTimestamp, .scale = 6}},
      {"TIMESTAMP_NS", {.kind = TypeKind::kTimestamp, .scale = 6}},  // Loaded as microseconds.
      {"TIMESTAMP WITH TIME ZONE", {.kind = TypeKind::kTimestampTz, .scale = 6}},
      {"INTERVAL", {.kind = TypeKind::kInterval}},
      {"UUID", {.kind = TypeKind::kUuid}},
  };
  if (const auto found = types.find(native); found != types.end()) return found->second;
  if (native.starts_with("ENUM(")) return {.kind = TypeKind::kText};
  if (native.starts_with("DECIMAL(") && native.ends_with(')')) {
    const sql::ParsedTypeName parsed(native);
    return {.kind = TypeKind::kDecimal,
            .size = parsed.GetArgument(0, 0),
            .scale = parsed.GetArgument(1, 0)};
  }
  return {.kind = TypeKind::kOther};
}

// Lists are loaded as text, and DuckDB's text equals the neutral text only for these element kinds.
bool IsListElement(TypeKind kind) {
  return kind == TypeKind::kBool || kind == TypeKind::kInteger || kind == TypeKind::kFloat ||
         kind == TypeKind::kDecimal || kind == TypeKind::kText || kind == TypeKind::kUuid;
}

// The text of a UNION or VARIANT omits the value's type, so it would not round-trip.
bool IsAmbiguous(std::string_view native) {
  return native.contains("UNION(") || native.contains("VARIANT");
}

}  // namespace

Type ParseType(const std::string& native) {
  std::string_view scalar = native;
  int depth = 0;
  for (; scalar.ends_with("[]"); ++depth) scalar.remove_suffix(2);
  Type type = scalar.ends_with(']') ? Type{.kind = TypeKind::kOther} : ParseScalar(scalar);
  type.native = scalar;
  if (depth > 0) {
    type = IsListElement(type.kind) ? Type{.kind = TypeKind::kArray,
                                           .size = depth,
                                           .element = std::make_shared<const Type>(type)}
                                    : Type{.kind = TypeKind::kOther};
  }
  type.engine = "duckdb";
  type.native = native;
  if (type.kind == TypeKind::kOther) type.modifier = native;
  return type;
}

Type ToSourceType(Type type) {
  if (type.native == "TIMESTAMP_NS") type.scale = 9;
  if (type.kind == TypeKind::kOther && IsAmbiguous(type.native))
    type.modifier = "the text of " + type.modifier;
  return type;
}

std::string ToNativeType(const Type& type) {
  const bool in_microseconds = type.scale <= 6;
  if (type.engine == "duckdb" && type.native != "TIMESTAMP_NS" &&
      (type.kind != TypeKind::kOther || !IsAmbiguous(type.native)))
    return type.native;
  return sql::SelectNativeType(
      sql::NormalizeScale(type),
      {{TypeKind::kBool, "BOOLEAN"},
       {TypeKind::kInteger, "SMALLINT", 16},
       {TypeKind::kInteger, "INTEGER", 32},
       {TypeKind::kInteger, "BIGINT"},
       {TypeKind::kFloat, type.size == 32 ? "FLOAT" : "DOUBLE"},
       {TypeKind::kDecimal, type.size != 0 ? "DECIMAL({size},{scale})" : "VARCHAR", kMaxPrecision},
       {TypeKind::kBytes, "BLOB"},
       {TypeKind::kDate, "DATE"},
       {TypeKind::kTime, in_microseconds ? "TIME" : "VARCHAR"},
       {TypeKind::kTimestamp, in_microseconds ? "TIMESTAMP" : "VARCHAR"},
       {TypeKind::kTimestampTz, in_microseconds ? "TIMESTAMP WITH TIME ZONE" : "VARCHAR"},
       {TypeKind::kInterval, "INTERVAL"},
       {TypeKind::kUuid, "UUID"},
       // Includes arrays: depth and bounds may vary by row, which a list does not allow.
       {type.kind, "VARCHAR"}});
}

}  // namespace tailrace::duckdb
