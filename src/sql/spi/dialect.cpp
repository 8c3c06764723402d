#include "sql/spi/dialect.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::sql {

std::string FormatColumnDefinitions(const std::vector<TypedSql>& columns) {
  return Join(MapToVector(
      columns, [](const TypedSql& column) { return column.sql + " " + column.type->native; }));
}

std::string Dialect::LimitRows(const std::string& select, size_t rows) const {
  return fmt::format("{} LIMIT {}", select, rows);
}

std::vector<std::string> Dialect::GetRowAddressColumns() const {
  return MapToVector(features().row_address, [](const std::string& part) { return "t." + part; });
}

std::string Dialect::BuildIsTrue(const std::string& value) const {
  return features().has_booleans ? value + " IS TRUE" : "coalesce(" + value + ", 0) <> 0";
}

std::string Dialect::BuildInsertPrefix(const std::string& table, const std::string& columns,
                                       bool /*identity*/) const {
  return fmt::format("INSERT INTO {} ({}){}", table, columns, features().insert_override);
}

std::string Dialect::BuildUpdate(const TableReference& changed,
                                 const std::vector<std::string>& assignments) const {
  return fmt::format(fmt::runtime(features().update), fmt::arg("table", changed.rows),
                     fmt::arg("alias", changed.alias), fmt::arg("assignments", Join(assignments)));
}

std::string Dialect::BuildUpdateFrom(const TableReference& changed,
                                     const std::vector<std::string>& assignments,
                                     const TableReference& other,
                                     const std::string& condition) const {
  return fmt::format(fmt::runtime(features().update_from), fmt::arg("table", changed.rows),
                     fmt::arg("alias", changed.alias), fmt::arg("assignments", Join(assignments)),
                     fmt::arg("other", other.rows), fmt::arg("other_alias", other.alias),
                     fmt::arg("condition", condition));
}

std::string Dialect::BuildDelete(const TableReference& table, const std::string& condition) const {
  return fmt::format(fmt::runtime(features().delete_from), fmt::arg("table", table.rows),
                     fmt::arg("alias", table.alias), fmt::arg("condition", condition));
}

std::string Dialect::BuildDeleteUsing(const std::string& table, const std::string& rows,
                                      const std::string& condition, bool unique_match) const {
  return unique_match
             ? fmt::format("DELETE FROM {} AS t USING {} AS s WHERE {}", table, rows, condition)
             : fmt::format("DELETE FROM {} AS t WHERE EXISTS (SELECT 1 FROM {} AS s WHERE {})",
                           table, rows, condition);
}

std::vector<std::string> Dialect::BuildModifyColumn(const ColumnModification& change) const {
  std::vector<std::string> clauses;
  if (change.changes_type) clauses = BuildChangeType(change.column, change.type);
  if (change.drops_not_null)
    clauses.push_back(fmt::format("ALTER COLUMN {} DROP NOT NULL", change.column));
  return clauses;
}

std::string Dialect::BuildRenameColumn(const TableName& table, const std::string& from,
                                       const std::string& to) const {
  return fmt::format(fmt::runtime(features().rename_column), fmt::arg("table", QuoteTable(table)),
                     fmt::arg("column", Quote(from)), fmt::arg("new_name", Quote(to)));
}

Statement Dialect::BuildCreateMetadataTable(const std::string& table,
                                            const std::string& definitions) const {
  return {.sql = fmt::format("CREATE TABLE IF NOT EXISTS {} ({})", table, definitions),
          .is_ddl = true};
}

Statement Dialect::BuildCreateTemporaryTable(
    const std::string& table, const std::vector<TypedSql>& columns,
    const std::vector<std::string>& extra_definitions) const {
  return {fmt::format("CREATE TEMPORARY TABLE IF NOT EXISTS {} ({}{}{})", table,
                      FormatColumnDefinitions(columns), extra_definitions.empty() ? "" : ", ",
                      Join(extra_definitions))};
}

std::vector<std::string> Dialect::BuildRenameTable(const TableName& from, const TableName& to,
                                                   bool replaces) const {
  return {
      replaces ? "DROP TABLE " + QuoteTable(to) : "",
      fmt::format(fmt::runtime(features().rename_table), fmt::arg("table", QuoteTable(from)),
                  fmt::arg("new_name", Quote(to.table)), fmt::arg("new_table", QuoteTable(to)))};
}

std::string Dialect::QuoteAll(const std::vector<std::string>& names) const {
  return Join(MapToVector(names, [&](const std::string& name) { return Quote(name); }));
}

}  // namespace tailrace::sql
