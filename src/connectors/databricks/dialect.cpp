#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "connectors/databricks/databricks.h"

namespace tailrace::databricks {
namespace {

class Dialect final : public warehouse::Dialect {
 public:
  explicit Dialect(std::string catalog)
      : warehouse::Dialect(255, "STRING"), catalog_(std::move(catalog)) {}

  [[nodiscard]] std::string Quote(std::string_view name) const override {
    return QuoteWith(name, '`');
  }

  // Spark may substitute ${name} before parsing, so the literal is split there. Adjacent literals
  // are concatenated.
  [[nodiscard]] std::string QuoteLiteral(std::string_view text) const override {
    return absl::StrReplaceAll(warehouse::Dialect::QuoteLiteral(text), {{"${", "$' '{"}});
  }

  [[nodiscard]] std::string QuoteSchema(std::string_view name) const override {
    return Quote(catalog_) + "." + Quote(name);
  }

  // Column mapping lets columns have any name, and be renamed and dropped.
  [[nodiscard]] std::string BuildTableOptions(const TableSchema& table) const override {
    const std::string key = BuildClusterKey(table);
    return fmt::format(" USING DELTA{} TBLPROPERTIES ('delta.columnMapping.mode' = 'name', {}",
                       key.empty() ? "" : " CLUSTER BY (" + key + ")", kLastProperty);
  }

  [[nodiscard]] std::string ValidateName(std::string_view name, sql::NameKind kind) const override {
    if (name.contains("${")) return "has ${ in it";
    for (const char c : name) {
      if (absl::ascii_iscntrl(c) ||
          (kind != sql::NameKind::kColumn && (c == '.' || c == ' ' || c == '/')))
        return fmt::format("has the character {:?}", c);
    }
    return "";
  }

  [[nodiscard]] std::vector<std::string> BuildChangeType(const std::string& column,
                                                         const std::string& type) const override {
    return {"SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')",
            fmt::format("ALTER COLUMN {} TYPE {}", column, type)};
  }

  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return MapToVector(values, [](const sql::TypedSql& value) {
      return value.type->modifier == kCaseless ? "CAST(" + value.sql + " AS BINARY)" : value.sql;
    });
  }

  [[nodiscard]] Type ParseType(const std::string& native) const override {
    static const std::map<std::string, Type> types = {
        {"BOOLEAN", {.kind = TypeKind::kBool}},
        {"TINYINT", {.kind = TypeKind::kInteger, .size = 8}},
        {"SMALLINT", {.kind = TypeKind::kInteger, .size = 16}},
        {"INT", {.kind = TypeKind::kInteger, .size = 32}},
        {"BIGINT", {.kind = TypeKind::kInteger, .size = 64}},
        {"FLOAT", {.kind = TypeKind::kFloat, .size = 32}},
        {"DOUBLE", {.kind = TypeKind::kFloat, .size = 64}},
        {"DECIMAL", {.kind = TypeKind::kDecimal, .size = 10}},
        {"STRING", {.kind = TypeKind::kText}},
        {"VARCHAR", {.kind = TypeKind::kText}},
        {"CHAR", {.kind = TypeKind::kText, .modifier = kPadded}},
        {"BINARY", {.kind = TypeKind::kBytes}},
        {"DATE", {.kind = TypeKind::kDate}},
        {"TIMESTAMP_NTZ", {.kind = TypeKind::kTimestamp, .scale = 6}},
        {"TIMESTAMP", {.kind = TypeKind::kTimestampTz, .scale = 6}}};
    const sql::ParsedTypeName parsed(native);
    const auto found = types.find(parsed.name);
    if (found == types.end())
      return {
          .kind = TypeKind::kOther, .modifier = native, .engine = "databricks", .native = native};
    Type type = found->second;
    type.size = parsed.GetArgument(0, type.size);
    type.scale = parsed.GetArgument(1, type.scale);
    type.engine = "databricks";
    type.native = absl::AsciiStrToUpper(native);
    if (type.native.contains(" COLLATE ") && !type.native.ends_with("UTF8_BINARY"))
      type.modifier = kCaseless;
    return type;
  }

  [[nodiscard]] std::string CastToText(const std::string& sql, const Type& type) const override {
    switch (type.kind) {
      case TypeKind::kBytes:
        return fmt::format("'\\\\x' || lower(hex({}))", sql);
      case TypeKind::kTimestampTz:
        return fmt::format("unix_micros({})", sql);
      default:
        return fmt::format("CAST({} AS STRING)", sql);
    }
  }

 protected:
  [[nodiscard]] std::string MapNativeType(const Type& type) const override {
    return sql::SelectNativeType(type, {{TypeKind::kBool, "BOOLEAN"},
                                        {TypeKind::kInteger, "SMALLINT", 16},
                                        {TypeKind::kInteger, "INT", 32},
                                        {TypeKind::kInteger, "BIGINT"},
                                        {TypeKind::kFloat, "FLOAT", 32},
                                        {TypeKind::kFloat, "DOUBLE"},
                                        {TypeKind::kDecimal, "DECIMAL({size},{scale})"},
                                        {TypeKind::kBytes, "BINARY"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTimestamp, "TIMESTAMP_NTZ"},
                                        {TypeKind::kTimestampTz, "TIMESTAMP"}});
  }

 private:
  const std::string catalog_;
};

}  // namespace

std::unique_ptr<warehouse::Dialect> CreateDialect(const std::string& catalog) {
  return std::make_unique<Dialect>(catalog);
}

}  // namespace tailrace::databricks
