#include <fmt/format.h>

#include <map>

#include "connectors/db2i/db2i.h"
#include "sql/spi/type_name.h"

namespace tailrace::db2i {
namespace {

using odbc::ColumnType;

constexpr size_t kMaxInlineBytes = 32'000;
// The declared sizes of a row's large objects must total less than 3.5 GB.
constexpr size_t kLobBytes = size_t{64} << 20;
constexpr size_t kMaxLobColumns = 54;
constexpr const char* kBitData = " FOR BIT DATA";

std::string GetIconvCharset(const std::string& ccsid) {
  if (ccsid == "1208") return odbc::kUtf8;
  if (ccsid == "1200") return odbc::kUtf16;
  if (ccsid == "13488") return "UCS-2LE";
  return fmt::format("IBM-{:0>3}", ccsid);
}

class Db2iTypeMap final : public odbc::TypeMap {
 public:
  Db2iTypeMap()
      : TypeMap("db2i", {.key_characters = 500,
                         .row_bytes = 32'766,
                         .large_columns = kMaxLobColumns,
                         .decimal_digits = 63,
                         .fractional_second_digits = 9}) {}

  // `extra` is the CCSID.
  [[nodiscard]] std::string FormatType(const odbc::CatalogType& type) const override {
    static const std::map<std::string, std::string> long_names{
        {"VARG", "VARGRAPHIC"}, {"VARBIN", "VARBINARY"}, {"TIMESTMP", "TIMESTAMP"}};
    std::string name = long_names.contains(type.name) ? long_names.at(type.name) : type.name;
    if (name == "FLOAT") return type.length == 4 ? "REAL" : "DOUBLE";
    if (name == "DECFLOAT") return type.length == 8 ? "DECFLOAT(16)" : "DECFLOAT(34)";
    if (name == "TIMESTAMP") return fmt::format("TIMESTAMP({})", type.precision);
    // A DDS integer may have a scale.
    if (name == "DECIMAL" || name == "NUMERIC" || type.scale > 0)
      return fmt::format("{}({},{})", name == "NUMERIC" ? name : "DECIMAL", type.length,
                         type.scale);
    std::string sized = fmt::format("{}({})", name, type.length);
    if (name.ends_with("BINARY") || name == "BLOB") return sized;
    if (!name.ends_with("CHAR") && !name.ends_with("GRAPHIC") && !name.ends_with("CLOB"))
      return name;
    return sized + (type.extra == "65535" ? kBitData : " CCSID " + type.extra);
  }

  [[nodiscard]] std::string GetTextType(size_t characters) const override {
    const bool is_short = characters > 0 && 4 * characters <= kMaxInlineBytes;
    return fmt::format("{}({}) CCSID 1208", is_short ? "VARCHAR" : "CLOB",
                       is_short ? 4 * characters : kLobBytes);
  }

  [[nodiscard]] std::string GetBytesType(size_t bytes) const override {
    const bool is_short = bytes > 0 && bytes <= kMaxInlineBytes;
    return fmt::format("{}({})", is_short ? "VARBINARY" : "BLOB", is_short ? bytes : kLobBytes);
  }

  [[nodiscard]] std::string BuildTextExpression(const std::string& sql,
                                                const ColumnType& type) const override {
    switch (type.type.kind) {
      case TypeKind::kDecimal:
      case TypeKind::kOther:
        return fmt::format("CAST({} AS VARCHAR(80))", sql);
      case TypeKind::kDate:
      case TypeKind::kTime:
        return fmt::format("CHAR({}, JIS)", sql);
      case TypeKind::kTimestamp:
        return fmt::format("VARCHAR_FORMAT({}, 'YYYY-MM-DD HH24:MI:SS.FF9')", sql);
      default:
        return sql;
    }
  }

 private:
  [[nodiscard]] ColumnType Parse(const std::string& native) const override {
    ColumnType type = ParseWithoutCast(native);
    type.cast = native;
    return type;
  }

  static ColumnType ParseWithoutCast(const std::string& native) {
    static const std::map<std::string, ColumnType> simple{
        {"BOOLEAN", MakeScalar(TypeKind::kBool)},
        {"SMALLINT", MakeScalar(TypeKind::kInteger, 16)},
        {"INTEGER", MakeScalar(TypeKind::kInteger, 32)},
        {"BIGINT", MakeScalar(TypeKind::kInteger, 64)},
        {"REAL", MakeScalar(TypeKind::kFloat, 32)},
        {"DOUBLE", MakeScalar(TypeKind::kFloat, 64)},
        {"DATE", MakeScalar(TypeKind::kDate)},
        {"TIME", MakeScalar(TypeKind::kTime)}};
    const sql::ParsedTypeName parsed(native);
    const std::string& name = parsed.name;
    const int size = parsed.GetArgument(0, 0);
    if (simple.contains(name)) return simple.at(name);
    if (name == "DECIMAL" || name == "NUMERIC")
      return MakeScalar(TypeKind::kDecimal, size, parsed.GetArgument(1, 0));
    if (name == "TIMESTAMP")
      return size > 9 ? MakeScalar(TypeKind::kOther) : MakeScalar(TypeKind::kTimestamp, 0, size);
    if (name == "DECFLOAT") {
      ColumnType type = MakeScalar(TypeKind::kDecimal);
      type.has_nan = true;
      type.digits = size;
      type.exponent = 380;
      return type;
    }
    if (size == 0) return MakeUnreadable();
    const bool is_double_byte = name.ends_with("GRAPHIC") || name == "DBCLOB";
    const ColumnType type =
        native.contains(" CCSID ")
            ? MakeText(size, GetIconvCharset(native.substr(native.rfind(' ') + 1)),
                       is_double_byte ? 2UL * size : size)
            : MakeBytes(size);
    if (name.ends_with("LOB")) return AsLargeObject(type);
    return name.starts_with("VAR") ? type : AsFixedLength(type);
  }

  [[nodiscard]] std::string MapScalarType(const Type& type, bool /*in_key*/) const override {
    if (type.kind == TypeKind::kTime) return type.scale == 0 ? "TIME" : "";
    return sql::SelectNativeType(type, {{TypeKind::kBool, "SMALLINT"},
                                        {TypeKind::kInteger, "SMALLINT", 16},
                                        {TypeKind::kInteger, "INTEGER", 32},
                                        {TypeKind::kInteger, "BIGINT"},
                                        {TypeKind::kFloat, "REAL", 32},
                                        {TypeKind::kFloat, "DOUBLE"},
                                        {TypeKind::kDecimal, "DECIMAL({size},{scale})"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTimestamp, "TIMESTAMP({scale})"},
                                        {TypeKind::kTimestampTz, "TIMESTAMP({scale})"}});
  }
};

}  // namespace

std::unique_ptr<odbc::TypeMap> CreateTypeMap() { return std::make_unique<Db2iTypeMap>(); }

}  // namespace tailrace::db2i
