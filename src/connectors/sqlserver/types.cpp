#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "connectors/sqlserver/sqlserver.h"
#include "sql/spi/type_name.h"

namespace tailrace::sqlserver {
namespace {

using odbc::ColumnType;

constexpr size_t kMaxInlineBytes = 8000;
constexpr const char* kCollate = " COLLATE ";

std::string FormatLength(size_t units, size_t max_units) {
  return units == 0 || units > max_units ? "MAX" : std::to_string(units);
}

class SqlServerTypeMap final : public odbc::TypeMap {
 public:
  SqlServerTypeMap()
      : TypeMap("sqlserver", {.key_characters = 225, .fractional_second_digits = 7}) {}

  // `extra` is the collation and its code page.
  [[nodiscard]] std::string FormatType(const odbc::CatalogType& type) const override {
    std::string name = absl::AsciiStrToUpper(type.name);
    // A rowversion, which is replicated as plain bytes.
    if (name == "TIMESTAMP") return "BINARY(8)";
    if (name.ends_with("CHAR") || name.ends_with("BINARY")) {
      const int64_t units = name.starts_with('N') ? type.length / 2 : type.length;
      name += fmt::format("({})", FormatLength(std::max<int64_t>(units, 0), kMaxInlineBytes));
    } else if (name == "DECIMAL" || name == "NUMERIC") {
      name += fmt::format("({},{})", type.precision, type.scale);
    } else if (name == "TIME" || name == "DATETIME2" || name == "DATETIMEOFFSET") {
      name += fmt::format("({})", type.scale);
    }
    const std::vector<std::string> collation = Split(type.extra, ' ');
    if (collation.size() != 2) return name;
    charsets_[collation[0]] = collation[1] == "65001" ? odbc::kUtf8 : "CP" + collation[1];
    return name + kCollate + collation[0];
  }

  // A character may need two UTF-16 code units.
  [[nodiscard]] std::string GetTextType(size_t characters) const override {
    return fmt::format("NVARCHAR({}){}{}", FormatLength(2 * characters, kMaxInlineBytes / 2),
                       kCollate, kExactCollation);
  }

  [[nodiscard]] std::string GetBytesType(size_t bytes) const override {
    return fmt::format("VARBINARY({})", FormatLength(bytes, kMaxInlineBytes));
  }

  [[nodiscard]] std::string BuildTextExpression(const std::string& sql,
                                                const ColumnType& type) const override {
    switch (type.type.kind) {
      case TypeKind::kDecimal:  // Casting MONEY directly would lose two digits.
        return fmt::format("CAST(CAST({} AS DECIMAL({},{})) AS VARCHAR(50))", sql, type.type.size,
                           type.type.scale);
      case TypeKind::kDate:
      case TypeKind::kTime:
      case TypeKind::kTimestamp:
      case TypeKind::kTimestampTz:
        return fmt::format("CONVERT(VARCHAR(40), {}, 121)", sql);
      case TypeKind::kUuid:
        return fmt::format("CAST({} AS VARCHAR(36))", sql);
      case TypeKind::kText:  // Lets the server convert from its own code pages.
      case TypeKind::kOther:
        if (type.charset == odbc::kUtf16) return sql;
        return fmt::format("CAST({} AS NVARCHAR({}))", sql,
                           FormatLength(type.type.size, kMaxInlineBytes / 2));
      default:
        return sql;
    }
  }

  // SMALLDATETIME rounds to minutes, and DATETIME to milliseconds that end in 0, 3 or 7.
  [[nodiscard]] bool CanRepresent(const Value& value, const ColumnType& type) const override {
    const auto* timestamp = std::get_if<Timestamp>(&value);
    if (timestamp == nullptr) return true;
    if (type.cast == "SMALLDATETIME") return timestamp->seconds % 60 == 0;
    const int32_t digit = timestamp->nanos / 1'000'000 % 10;
    return type.cast != "DATETIME" || digit == 0 || digit == 3 || digit == 7;
  }

 private:
  [[nodiscard]] ColumnType Parse(const std::string& native) const override {
    const sql::ParsedTypeName parsed(native);
    const std::string& name = parsed.name;
    if (name.ends_with("CHAR") || name.ends_with("TEXT")) return ParseText(native, parsed);
    static const std::map<std::string, ColumnType> simple{
        {"BIT", MakeScalar(TypeKind::kBool)},
        {"TINYINT", MakeScalar(TypeKind::kInteger, 16)},
        {"SMALLINT", MakeScalar(TypeKind::kInteger, 16)},
        {"INT", MakeScalar(TypeKind::kInteger, 32)},
        {"BIGINT", MakeScalar(TypeKind::kInteger, 64)},
        {"REAL", MakeScalar(TypeKind::kFloat, 32)},
        {"FLOAT", MakeScalar(TypeKind::kFloat, 64)},
        {"SMALLMONEY", MakeScalar(TypeKind::kDecimal, 10, 4)},
        {"MONEY", MakeScalar(TypeKind::kDecimal, 19, 4)},
        {"DATE", MakeScalar(TypeKind::kDate)},
        {"SMALLDATETIME", MakeScalar(TypeKind::kTimestamp)},
        {"DATETIME", MakeScalar(TypeKind::kTimestamp, 0, 3)},
        {"UNIQUEIDENTIFIER", MakeScalar(TypeKind::kUuid)},
        {"XML", AsLargeObject(MakeScalar(TypeKind::kOther))}};
    const int size = parsed.GetArgument(0, 0);
    ColumnType type = simple.contains(name) ? simple.at(name) : MakeUnreadable();
    if (name == "DECIMAL" || name == "NUMERIC")
      type = MakeScalar(TypeKind::kDecimal, size, parsed.GetArgument(1, 0));
    if (name == "TIME") type = MakeScalar(TypeKind::kTime, 0, size);
    if (name == "DATETIME2") type = MakeScalar(TypeKind::kTimestamp, 0, size);
    if (name == "DATETIMEOFFSET") type = MakeScalar(TypeKind::kTimestampTz, 0, size);
    type.cast = native;
    if (name == "VARBINARY" || name == "IMAGE")
      return size == 0 ? AsLargeObject(MakeBytes(0)) : MakeBytes(size);
    if (name == "BINARY") return AsFixedLength(MakeBytes(size));
    return type;
  }

  // Text types get no cast, which would convert through the database's code page.
  [[nodiscard]] ColumnType ParseText(const std::string& native,
                                     const sql::ParsedTypeName& parsed) const {
    const auto known = charsets_.find(native.substr(native.rfind(' ') + 1));
    const int units = parsed.GetArgument(0, 0);
    const ColumnType type =
        parsed.name.starts_with('N')
            ? MakeText(units, odbc::kUtf16, 2UL * units)
            : MakeText(units, known != charsets_.end() ? known->second : odbc::kAscii, units);
    if (units == 0) return AsLargeObject(type);
    return parsed.name.ends_with("VARCHAR") ? type : AsFixedLength(type);
  }

  [[nodiscard]] std::string MapScalarType(const Type& type, bool /*in_key*/) const override {
    return sql::SelectNativeType(type, {{TypeKind::kBool, "BIT"},
                                        {TypeKind::kInteger, "SMALLINT", 16},
                                        {TypeKind::kInteger, "INT", 32},
                                        {TypeKind::kInteger, "BIGINT"},
                                        {TypeKind::kFloat, "REAL", 32},
                                        {TypeKind::kFloat, "FLOAT"},
                                        {TypeKind::kDecimal, "DECIMAL({size},{scale})"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTime, "TIME({scale})"},
                                        {TypeKind::kTimestamp, "DATETIME2({scale})"},
                                        {TypeKind::kTimestampTz, "DATETIMEOFFSET({scale})"},
                                        {TypeKind::kUuid, "UNIQUEIDENTIFIER"}});
  }

  // By collation, as seen by FormatType().
  mutable std::map<std::string, std::string> charsets_;
};

}  // namespace

std::unique_ptr<odbc::TypeMap> CreateTypeMap() { return std::make_unique<SqlServerTypeMap>(); }

}  // namespace tailrace::sqlserver
