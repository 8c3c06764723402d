#include <fmt/format.h>

#include "connectors/oracle/oracle.h"
#include "sql/spi/type_name.h"

namespace tailrace::oracle {
namespace {

using odbc::ColumnType;

constexpr size_t kMaxVarcharCharacters = 1000;  // Always fits the 4,000 bytes of a VARCHAR2.
constexpr size_t kMaxRawBytes = 2000;
// 5 to 14 October 1582, which do not exist in Oracle's calendar.
constexpr int64_t kGapStart = -12'220'156'800;
constexpr int64_t kGapEnd = -12'219'292'800;

std::string GetIconvCharset(const std::string& charset) {
  if (charset == "AL32UTF8" || charset == "UTF8") return odbc::kUtf8;
  for (const auto& [marker, prefix] :
       {std::pair("MSWIN", "CP"), std::pair("ISO8859P", "ISO-8859-")}) {
    if (const size_t offset = charset.find(marker); offset != std::string::npos)
      return prefix + charset.substr(offset + std::string_view(marker).size());
  }
  return odbc::kAscii;
}

class OracleTypeMap final : public odbc::TypeMap {
 public:
  explicit OracleTypeMap(const std::string& charset)
      : TypeMap("oracle", {.key_characters = kMaxVarcharCharacters,
                           .max_inline_bytes = kMaxRawBytes,
                           .fractional_second_digits = 9}),
        charset_(GetIconvCharset(charset)) {
    binds_numbers = false;  // The driver would convert bound numbers through NUMBER.
    zero_fraction = ".0";   // Otherwise the format's ".FF" would consume the offset's hours.
  }

  // `extra` says whether the length counts characters.
  [[nodiscard]] std::string FormatType(const odbc::CatalogType& type) const override {
    const std::string& name = type.name;
    if (name == "VARCHAR2" || name == "CHAR")
      return fmt::format("{}({} {})", name, type.length, type.extra == "C" ? "CHAR" : "BYTE");
    if (name == "NVARCHAR2" || name == "NCHAR" || name == "RAW")
      return fmt::format("{}({})", name, type.length);
    if (name == "FLOAT") return fmt::format("FLOAT({})", type.precision);
    if (name != "NUMBER" || (type.precision < 0 && type.scale < 0)) return name;
    return fmt::format("NUMBER({},{})", type.precision < 0 ? 38 : type.precision, type.scale);
  }

  [[nodiscard]] std::string GetTextType(size_t characters) const override {
    return characters == 0 || characters > kMaxVarcharCharacters
               ? "CLOB"
               : fmt::format("VARCHAR2({} CHAR)", characters);
  }

  [[nodiscard]] std::string GetBytesType(size_t bytes) const override {
    return bytes == 0 || bytes > kMaxRawBytes ? "BLOB" : fmt::format("RAW({})", bytes);
  }

  [[nodiscard]] std::string BuildTextExpression(const std::string& sql,
                                                const ColumnType& type) const override {
    switch (type.type.kind) {
      case TypeKind::kBool:
        return fmt::format("CASE WHEN {0} THEN '1' WHEN NOT {0} THEN '0' END", sql);
      case TypeKind::kInteger:
      case TypeKind::kDecimal:
        return fmt::format("TO_CHAR({}, 'TM9')", sql);
      case TypeKind::kFloat:
      case TypeKind::kOther:
        return fmt::format("TO_CHAR({})", sql);
      case TypeKind::kTimestamp:
        return fmt::format("TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS{}')", sql,
                           type.cast == "DATE" ? "" : ".FF9");
      case TypeKind::kTimestampTz:
        return fmt::format(
            "TO_CHAR(CAST({} AS TIMESTAMP(9) WITH TIME ZONE), 'SYYYY-MM-DD HH24:MI:SS.FF9TZH:TZM')",
            sql);
      default:
        return sql;
    }
  }

  [[nodiscard]] bool CanRepresent(const Value& value, const ColumnType& /*type*/) const override {
    const auto* timestamp = std::get_if<Timestamp>(&value);
    return timestamp == nullptr || timestamp->seconds < kGapStart || timestamp->seconds >= kGapEnd;
  }

 private:
  [[nodiscard]] ColumnType Parse(const std::string& native) const override {
    const sql::ParsedTypeName parsed(native);
    const std::string& name = parsed.name;
    if (name.contains("CHAR") || name.ends_with("LOB") || name == "RAW")
      return ParseString(native, parsed);
    ColumnType type = MakeUnreadable();
    if (name == "NUMBER" || name == "FLOAT" || name == "INTEGER") type = ParseNumber(parsed);
    if (name == "BOOLEAN") type = MakeScalar(TypeKind::kBool);
    if (name == "BINARY_FLOAT" || name == "BINARY_DOUBLE") {
      type = MakeScalar(TypeKind::kFloat, name == "BINARY_FLOAT" ? 32 : 64);
      type.has_nan = true;
    }
    if (name == "DATE") type = MakeScalar(TypeKind::kTimestamp);
    if (name == "TIMESTAMP")
      type = MakeScalar(native.ends_with("ZONE") ? TypeKind::kTimestampTz : TypeKind::kTimestamp, 0,
                        parsed.GetArgument(0, 6));
    if (name == "INTERVAL") type = MakeScalar(TypeKind::kOther);
    type.cast = native;
    return type;
  }

  static ColumnType ParseNumber(const sql::ParsedTypeName& parsed) {
    const int digits = parsed.GetArgument(0, 0);
    const int scale = parsed.GetArgument(1, 0);
    if (parsed.name == "NUMBER" && digits > 0) {
      if (scale != 0 || digits > 18) return MakeScalar(TypeKind::kDecimal, digits, scale);
      return MakeScalar(TypeKind::kInteger, digits <= 4 ? 16 : (digits <= 9 ? 32 : 64));
    }
    ColumnType type = MakeScalar(TypeKind::kDecimal);
    // A FLOAT's precision is in bits. Of NUMBER's 40 digits, the first may be lost to alignment.
    type.digits = digits > 0 ? digits * 30'103 / 100'000 : 39;
    type.exponent = 125;
    return type;
  }

  // Only CHAR gets a cast: a cast may truncate text, but a CHAR equals only a value that is equally
  // padded.
  [[nodiscard]] ColumnType ParseString(const std::string& native,
                                       const sql::ParsedTypeName& parsed) const {
    const std::string& name = parsed.name;
    const int length = parsed.GetArgument(0, 0);
    ColumnType type = MakeText(length, charset_, native.ends_with("CHAR)") ? 4UL * length : length);
    if (name.starts_with('N')) type = MakeText(length, odbc::kUtf16, 2UL * length);
    if (name == "RAW" || name == "BLOB") type = MakeBytes(length);
    if (name.ends_with("LOB")) type = AsLargeObject(type);
    if (name == "CHAR" || name == "NCHAR") {
      type = AsFixedLength(type);
      type.cast = native;
    }
    type.national = name.starts_with('N');
    type.type.empty_is_null = true;
    return type;
  }

  [[nodiscard]] std::string MapScalarType(const Type& type, bool in_key) const override {
    if (type.kind == TypeKind::kInteger)
      return fmt::format("NUMBER({},0)", std::to_string(uint64_t{1} << (type.size - 1)).size());
    // A key column cannot have a time zone.
    const char* timestamp_tz = in_key ? "TIMESTAMP({scale})" : "TIMESTAMP({scale}) WITH TIME ZONE";
    return sql::SelectNativeType(type, {{TypeKind::kBool, "NUMBER(1,0)"},
                                        {TypeKind::kFloat, "BINARY_FLOAT", 32},
                                        {TypeKind::kFloat, "BINARY_DOUBLE"},
                                        {TypeKind::kDecimal, "NUMBER({size},{scale})"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTimestamp, "TIMESTAMP({scale})"},
                                        {TypeKind::kTimestampTz, timestamp_tz}});
  }

  const std::string charset_;
};

}  // namespace

std::unique_ptr<odbc::TypeMap> CreateTypeMap(const std::string& charset) {
  return std::make_unique<OracleTypeMap>(charset);
}

}  // namespace tailrace::oracle
