#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "connectors/bigquery/bigquery.h"

namespace tailrace::bigquery {
namespace {

constexpr size_t kMaxRowBytes = 100'000'000;
constexpr size_t kMaxColumnNameLength = 300;

class Dialect final : public warehouse::Dialect {
 public:
  explicit Dialect(std::string project)
      : warehouse::Dialect(1024, "STRING"), project_(std::move(project)) {
    features_.fingerprint_equals = "=";
    features_.change_type = "SET DATA TYPE";
    features_.rename_table = "ALTER TABLE {table} RENAME TO {new_name}";
  }

  [[nodiscard]] std::string Quote(std::string_view name) const override {
    return fmt::format("`{}`",
                       absl::StrReplaceAll(name, {{"\\", "\\\\"}, {"`", "\\`"}, {"\n", "\\n"}}));
  }

  [[nodiscard]] std::string QuoteSchema(std::string_view name) const override {
    return Quote(project_) + "." + Quote(name);
  }

  [[nodiscard]] std::string BuildTableOptions(const TableSchema& table) const override {
    const std::string key = BuildClusterKey(table);
    return key.empty() ? "" : " CLUSTER BY " + key;
  }

  [[nodiscard]] std::string ValidateName(std::string_view name, sql::NameKind kind) const override {
    const bool is_column = kind == sql::NameKind::kColumn;
    std::string_view allowed_symbols = is_column ? "_ -&%=+:'<>#|" : "_ -";
    if (kind == sql::NameKind::kSchema) allowed_symbols = "_";
    for (const char c : name) {
      if (absl::ascii_isalnum(c) || allowed_symbols.contains(c)) continue;
      if (absl::ascii_isascii(c)) return fmt::format("has the character {:?}", c);
      if (kind == sql::NameKind::kSchema) return "is not ASCII";
    }
    if (!is_column) return "";
    for (const char* prefix :
         {"_table_", "_file_", "_partition", "_row_timestamp", "__root__", "_colidentifier",
          "_change_type", "_change_timestamp", "_change_sequence_number"}) {
      if (Lowercase(name).starts_with(prefix)) return fmt::format("starts with {}", prefix);
    }
    return CountCharacters(name) > kMaxColumnNameLength ? "has over 300 characters" : "";
  }

  [[nodiscard]] bool CanChangeType(const std::string& from, const std::string& to) const override {
    const Type before = ParseType(from);
    const Type after = ParseType(to);
    return before.kind == TypeKind::kDecimal &&
           GetTypeCompatibility(before, after) == TypeCompatibility::kAssignable &&
           (to.starts_with("BIG") || !from.starts_with("BIG"));
  }

  // A join needs `=`, under which NULL and NaN do not equal themselves.
  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    std::vector<std::string> parts;
    parts.reserve(values.size());
    for (const auto& [sql, type] : values)
      parts.push_back(fmt::format("{} AS f{}", sql, parts.size()));
    return {fmt::format("TO_JSON_STRING(STRUCT({}))", Join(parts))};
  }

  [[nodiscard]] Type ParseType(const std::string& native) const override {
    static const std::map<std::string, Type> types = {
        {"BOOL", {.kind = TypeKind::kBool}},
        {"INT64", {.kind = TypeKind::kInteger, .size = 64}},
        {"FLOAT64", {.kind = TypeKind::kFloat, .size = 64}},
        {"NUMERIC", {.kind = TypeKind::kDecimal, .size = 38, .scale = 9}},
        {"BIGNUMERIC", {.kind = TypeKind::kDecimal, .size = 76, .scale = 38}},
        {"STRING", {.kind = TypeKind::kText}},
        {"BYTES", {.kind = TypeKind::kBytes}},
        {"DATE", {.kind = TypeKind::kDate}},
        {"TIME", {.kind = TypeKind::kTime, .scale = 6}},
        {"DATETIME", {.kind = TypeKind::kTimestamp, .scale = 6}},
        {"TIMESTAMP", {.kind = TypeKind::kTimestampTz, .scale = 6}}};
    const sql::ParsedTypeName parsed(native);
    const auto found = types.find(parsed.name);
    Type type = found != types.end() ? found->second : Type{.kind = TypeKind::kOther};
    if (!parsed.arguments.empty()) {
      type.size = parsed.arguments[0];
      type.scale = parsed.GetArgument(1, 0);
    }
    // Wider decimals are not staged as numbers.
    if (type.kind == TypeKind::kOther ||
        (type.kind == TypeKind::kDecimal && (type.size > 38 || type.scale > 37)))
      type = {.kind = TypeKind::kOther, .modifier = native};
    type.engine = "bigquery";
    type.native = native;
    return type;
  }

  [[nodiscard]] std::string CastToText(const std::string& sql, const Type& type) const override {
    switch (type.kind) {
      case TypeKind::kText:
      case TypeKind::kFloat:
        return sql;
      case TypeKind::kBytes:
        return fmt::format("'\\\\x' || TO_HEX({})", sql);
      case TypeKind::kTimestampTz:
        return fmt::format("UNIX_MICROS({})", sql);
      case TypeKind::kOther:
        return fmt::format("NULLIF(TO_JSON_STRING({}), 'null')", sql);
      default:
        return fmt::format("CAST({} AS STRING)", sql);
    }
  }

 protected:
  [[nodiscard]] std::string MapNativeType(const Type& type) const override {
    if (type.kind == TypeKind::kDecimal && (type.scale > 9 || type.size - type.scale > 29))
      return fmt::format("BIGNUMERIC({},{})", type.size, type.scale);
    return sql::SelectNativeType(type, {{TypeKind::kBool, "BOOL"},
                                        {TypeKind::kInteger, "INT64"},
                                        {TypeKind::kFloat, "FLOAT64"},
                                        {TypeKind::kDecimal, "NUMERIC({size},{scale})"},
                                        {TypeKind::kBytes, "BYTES"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTime, "TIME"},
                                        {TypeKind::kTimestamp, "DATETIME"},
                                        {TypeKind::kTimestampTz, "TIMESTAMP"}});
  }

  [[nodiscard]] size_t GetMaxBytes(const Type& type) const override {
    return type.kind == TypeKind::kBytes && type.size > 0 ? type.size : kMaxRowBytes;
  }

 private:
  const std::string project_;
};

}  // namespace

std::unique_ptr<warehouse::Dialect> CreateDialect(const std::string& project) {
  return std::make_unique<Dialect>(project);
}

}  // namespace tailrace::bigquery
