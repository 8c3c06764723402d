#include "connectors/sqlite/dialect.h"

#include <fmt/format.h>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/sqlite/key_representations.h"

namespace tailrace::sqlite {
namespace {

class Dialect final : public sql::Dialect {
 public:
  [[nodiscard]] const sql::DialectFeatures& features() const override { return features_; }

  [[nodiscard]] std::string FormatNonAsciiTest(const std::string& value) const override {
    return value + " GLOB '*[^ -~]*'";
  }

  [[nodiscard]] std::string FormatConstant(std::string_view text, TypeKind kind) const override {
    if (kind == TypeKind::kBool) return text == "true" ? "1" : "0";
    return QuoteLiteral(std::string(text) + (kind == TypeKind::kTimestampTz ? kZoneMinutes : ""));
  }

  [[nodiscard]] std::string FormatPlaceholder(size_t number) const override {
    return fmt::format("?{}", number);
  }

  [[nodiscard]] std::string NormalizeFormat(const std::string& value) const override {
    return fmt::format("{}({})", kNormalizeFunction, value);
  }

  // An IN list, unlike a comparison of normalized values, can use the column's index.
  [[nodiscard]] std::string ListAlternateFormats(const std::string& value) const override {
    return fmt::format("SELECT value FROM json_each(coalesce({0}({1}), json_array({1})))",
                       kListFormatsFunction, value);
  }

  [[nodiscard]] std::vector<std::string> CombineStatements(
      std::vector<std::string> statements) const override {
    statements.insert(statements.begin(), features_.defer_constraints);
    statements.push_back(features_.check_constraints);
    return statements;
  }

  [[nodiscard]] std::string BuildCreateIndex(const TableName& table, const std::string& name,
                                             const std::vector<std::string>& parts) const override {
    return fmt::format("CREATE INDEX {} ON {} ({})", QuoteTable({table.schema, name}),
                       Quote(table.table), Join(parts));
  }

  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override {
    return "temp." + Quote(name);
  }

  // Without legacy_alter_table, the rename fails for views whose table is temporarily missing.
  [[nodiscard]] std::vector<std::string> BuildRenameTable(const TableName& from,
                                                          const TableName& to,
                                                          bool replaces) const override {
    std::vector<std::string> statements = sql::Dialect::BuildRenameTable(from, to, replaces);
    statements.insert(statements.begin(), fmt::format("PRAGMA legacy_alter_table = {}",
                                                      from.table.starts_with("_tailrace")));
    statements.emplace_back("PRAGMA legacy_alter_table = false");
    return statements;
  }

  [[nodiscard]] std::string BuildReclaimTemporaryTable(const std::string& table) const override {
    return "DELETE FROM " + table;
  }

  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return MapToVector(values, [](const sql::TypedSql& value) {
      return value.type->modifier == kCaseless ? value.sql + " COLLATE BINARY" : value.sql;
    });
  }

 private:
  sql::DialectFeatures features_{
      .max_name_bytes = 1 << 16,
      .max_columns = 2000,

      .deferrable_keys = false,
      .keys_after_load = false,
      .text_type = "TEXT",
      .row_address = {"_rowid_"},
      .fingerprint_equals = "IS",
      // A transaction that began with a read could not wait for another writer.
      .begin = "BEGIN IMMEDIATE",
      .delete_using = false,
      .casts_parameters = false,
      .defer_constraints = "PRAGMA defer_foreign_keys = ON",
      .check_constraints = fmt::format("SELECT {}()", kCheckKeys),
      .alters_columns = false};
};

}  // namespace

const sql::Dialect& GetSqliteDialect() {
  static const Dialect dialect;
  return dialect;
}

}  // namespace tailrace::sqlite
