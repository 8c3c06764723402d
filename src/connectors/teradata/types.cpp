#include <fmt/format.h>

#include <map>

#include "connectors/teradata/teradata.h"
#include "sql/spi/type_name.h"

namespace tailrace::teradata {
namespace {

using odbc::ColumnType;

constexpr size_t kMaxRowBytes = 64'000;
constexpr size_t kMaxLobBytes = 2'097'088'000;
constexpr const char* kUnicode = " CHARACTER SET UNICODE";

class TeradataTypeMap final : public odbc::TypeMap {
 public:
  TeradataTypeMap()
      : TypeMap("teradata", {.key_characters = 1000,
                             .row_bytes = kMaxRowBytes,
                             .large_columns = 32,
                             .fractional_second_digits = 6}) {
    utc_suffix = "+00:00";
  }

  // `extra` is 2 for Unicode. The length is in bytes.
  [[nodiscard]] std::string FormatType(const odbc::CatalogType& type) const override {
    static const std::map<std::string, std::string> patterns{
        {"I1", "BYTEINT"},
        {"I2", "SMALLINT"},
        {"I", "INTEGER"},
        {"I8", "BIGINT"},
        {"F", "FLOAT"},
        {"D", "DECIMAL({1},{2})"},
        {"N", "NUMBER({1},{2})"},
        {"DA", "DATE"},
        {"AT", "TIME({2})"},
        {"TS", "TIMESTAMP({2})"},
        {"SZ", "TIMESTAMP({2}) WITH TIME ZONE"},
        {"BF", "BYTE({0})"},
        {"BV", "VARBYTE({0})"},
        {"BO", "BLOB({0})"},
        {"CF", "CHAR({0})"},
        {"CV", "VARCHAR({0})"},
        {"CO", "CLOB({0})"}};
    const auto pattern = patterns.find(type.name);
    if (pattern == patterns.end()) return type.name.empty() ? "UNKNOWN" : type.name;
    if (type.name == "N" && type.scale < 0) return "NUMBER";
    const bool is_text = type.name.starts_with('C');
    const bool is_unicode = is_text && type.extra != "1";
    return fmt::format(fmt::runtime(pattern->second), type.length / (is_unicode ? 2 : 1),
                       type.precision < 0 ? 38 : type.precision, type.scale) +
           (is_unicode ? kUnicode : (is_text ? " CHARACTER SET LATIN" : ""));
  }

  // A character may need two UTF-16 code units.
  [[nodiscard]] std::string GetTextType(size_t characters) const override {
    const bool is_short = characters > 0 && 4 * characters <= kMaxRowBytes / 2;
    return fmt::format("{}({}){}", is_short ? "VARCHAR" : "CLOB",
                       is_short ? 2 * characters : kMaxLobBytes / 2, kUnicode);
  }

  [[nodiscard]] std::string GetBytesType(size_t bytes) const override {
    const bool is_short = bytes > 0 && bytes <= kMaxRowBytes / 2;
    return fmt::format("{}({})", is_short ? "VARBYTE" : "BLOB", is_short ? bytes : kMaxLobBytes);
  }

  // A plain cast would use the column's FORMAT, which may omit digits.
  [[nodiscard]] std::string BuildTextExpression(const std::string& sql,
                                                const ColumnType& type) const override {
    switch (type.type.kind) {
      case TypeKind::kDecimal:
        return fmt::format("TO_CHAR({})", sql);
      case TypeKind::kDate:
        return fmt::format("TO_CHAR({}, 'YYYY-MM-DD')", sql);
      case TypeKind::kTime:
        return fmt::format("TO_CHAR({}, 'HH24:MI:SS.FF6')", sql);
      case TypeKind::kTimestamp:
      case TypeKind::kTimestampTz:
        return fmt::format("TO_CHAR({}, 'YYYY-MM-DD HH24:MI:SS.FF6{}')", sql,
                           type.type.kind == TypeKind::kTimestamp ? "" : "TZH:TZM");
      default:
        return sql;
    }
  }

 private:
  [[nodiscard]] ColumnType Parse(const std::string& native) const override {
    ColumnType type = ParseWithoutCast(native);
    if (!type.large) type.cast = native;
    return type;
  }

  static ColumnType ParseWithoutCast(const std::string& native) {
    static const std::map<std::string, ColumnType> simple{
        {"BYTEINT", MakeScalar(TypeKind::kInteger, 8)},
        {"SMALLINT", MakeScalar(TypeKind::kInteger, 16)},
        {"INTEGER", MakeScalar(TypeKind::kInteger, 32)},
        {"BIGINT", MakeScalar(TypeKind::kInteger, 64)},
        {"FLOAT", MakeScalar(TypeKind::kFloat, 64)},
        {"DATE", MakeScalar(TypeKind::kDate)}};
    const sql::ParsedTypeName parsed(native);
    const std::string& name = parsed.name;
    const int size = parsed.GetArgument(0, 0);
    if (simple.contains(name)) return simple.at(name);
    if (name == "TIME") return MakeScalar(TypeKind::kTime, 0, size);
    if (name == "TIMESTAMP")
      return MakeScalar(native.ends_with("ZONE") ? TypeKind::kTimestampTz : TypeKind::kTimestamp, 0,
                        size);
    if (name == "DECIMAL" || name == "NUMBER") {
      ColumnType type = MakeScalar(TypeKind::kDecimal, size, parsed.GetArgument(1, 0));
      type.digits = 38;
      type.exponent = 125;
      return type;
    }
    if (size == 0) return MakeUnreadable();
    ColumnType type = name.contains("BYTE") || name == "BLOB" ? MakeBytes(size)
                                                              : MakeText(size, "ISO-8859-1", size);
    if (native.ends_with(kUnicode)) type = MakeText(size, odbc::kUtf16, 2UL * size);
    if (name.ends_with("LOB")) return AsLargeObject(type);
    return name.starts_with("VAR") ? type : AsFixedLength(type);
  }

  [[nodiscard]] std::string MapScalarType(const Type& type, bool /*in_key*/) const override {
    return sql::SelectNativeType(type,
                                 {{TypeKind::kBool, "BYTEINT"},
                                  {TypeKind::kInteger, "BYTEINT", 8},
                                  {TypeKind::kInteger, "SMALLINT", 16},
                                  {TypeKind::kInteger, "INTEGER", 32},
                                  {TypeKind::kInteger, "BIGINT"},
                                  {TypeKind::kFloat, "FLOAT"},
                                  {TypeKind::kDecimal, "DECIMAL({size},{scale})"},
                                  {TypeKind::kDate, "DATE"},
                                  {TypeKind::kTime, "TIME({scale})"},
                                  {TypeKind::kTimestamp, "TIMESTAMP({scale})"},
                                  {TypeKind::kTimestampTz, "TIMESTAMP({scale}) WITH TIME ZONE"}});
  }
};

}  // namespace

std::unique_ptr<odbc::TypeMap> CreateTypeMap() { return std::make_unique<TeradataTypeMap>(); }

}  // namespace tailrace::teradata
