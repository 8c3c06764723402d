#include "connectors/duckdb/catalog.h"

#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "connectors/duckdb/dialect.h"
#include "connectors/duckdb/types.h"
#include "engine/connector_support/common_errors.h"
#include "sql/ddl/risk_checks.h"

namespace tailrace::duckdb {
namespace {

// The catalog shows generation and collation only in the table's CREATE statement.
bool IsDeclaredWith(const std::string& create_sql, const sql::TargetColumn& column,
                    const char* clause) {
  for (const std::string& name : {column.name, GetDuckdbDialect().Quote(column.name)}) {
    for (const char* before : {"(", ", "}) {
      if (create_sql.contains(fmt::format("{}{} {} {}", before, name, column.type.native, clause)))
        return true;
    }
  }
  return false;
}

// If `expression` is nextval('name'), returns the sequence's schema and name, separated by NUL.
std::string ParseSequenceName(std::string_view expression, const TableName& table) {
  constexpr std::string_view kStart = "nextval('";
  if (!expression.starts_with(kStart) || !expression.ends_with("')")) return {};
  std::string name(expression.substr(kStart.size(), expression.size() - kStart.size() - 2));
  std::erase(name, '"');
  const std::vector<std::string> parts = Split(name, '.');
  return (parts.size() > 1 ? parts.end()[-2] : table.schema) + '\0' + parts.back();
}

void ReadColumns(Database& database, const std::string& oid, const std::string& create_sql,
                 sql::TargetTable& table) {
  for (const auto& row : database.Query(
           fmt::format("SELECT column_name, data_type, is_nullable, column_default "
                       "FROM duckdb_columns() WHERE table_oid = {} ORDER BY column_index",
                       oid))) {
    sql::TargetColumn column{.name = row[0],
                             .type = ParseType(row[1]),
                             .not_null = row[2] == "false",
                             .has_default = !row[3].empty(),
                             .sequence = ParseSequenceName(row[3], table.name)};
    column.generated = IsDeclaredWith(create_sql, column, "GENERATED");
    if (column.generated && !row[3].empty()) column.generation_sql = row[3];
    if (IsDeclaredWith(create_sql, column, "COLLATE")) column.type.modifier = kCaseless;
    table.columns.push_back(std::move(column));
  }
}

void ReadUniqueKeys(Database& database, const std::string& oid, sql::TargetTable& table) {
  std::map<std::string, std::vector<std::string>> keys;
  for (const auto& row : database.Query(
           fmt::format("SELECT constraint_type, constraint_index, unnest(constraint_column_names) "
                       "FROM duckdb_constraints() WHERE table_oid = {0} UNION ALL "
                       "SELECT 'INDEX', index_oid, NULL FROM duckdb_indexes() WHERE table_oid = "
                       "{0} AND is_unique",
                       oid))) {
    if (row[0] == "PRIMARY KEY") table.primary_key.push_back(row[2]);
    if (row[0] == "PRIMARY KEY" || row[0] == "UNIQUE") keys[row[1]].push_back(row[2]);
    if (row[0] == "INDEX") table.unique_keys.emplace_back();
  }
  for (auto& [index, columns] : keys) table.unique_keys.push_back(std::move(columns));
}

// In DuckDB a foreign key cannot cross schemas.
void ReadForeignKeys(Database& database, sql::TargetTable& table) {
  const TableName& name = table.name;
  const auto resolve_name = [&](const std::string& other) {
    return Lowercase(other) == Lowercase(name.table) ? name : TableName{name.schema, other};
  };
  std::string last;
  for (const auto& row : database.Query(fmt::format(
           "SELECT table_oid || '/' || constraint_index, table_name, referenced_table, "
           "unnest(constraint_column_names), unnest(referenced_column_names) "
           "FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY' AND {} AND ({} OR {})",
           BuildSchemaCondition(name.schema), BuildNameCondition("table_name", name.table),
           BuildNameCondition("referenced_table", name.table)))) {
    if (std::exchange(last, row[0]) != row[0])
      table.foreign_keys.push_back({.child = resolve_name(row[1]), .parent = resolve_name(row[2])});
    table.foreign_keys.back().columns.push_back(row[3]);
    table.foreign_keys.back().parent_columns.push_back(row[4]);
  }
  if (table.foreign_keys.empty()) return;
  table.sync_diagnostics.push_back(
      {.message =
           fmt::format("the target table {} is part of a foreign key, which DuckDB can neither "
                       "disable nor defer, nor satisfy in one transaction",
                       name.ToString()),
       .hint = "create the tables without the foreign key, or let tailrace create them"});
}

}  // namespace

// DuckDB folds only ASCII letters in names, whereas its lower() folds all letters.
std::string BuildNameCondition(const char* column, const std::string& name) {
  return fmt::format(
      "translate({}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz') = {}", column,
      GetDuckdbDialect().QuoteLiteral(Lowercase(name)));
}

std::string BuildSchemaCondition(const std::string& schema) {
  return fmt::format("database_name = '{}' AND {}", kCatalog,
                     BuildNameCondition("schema_name", schema));
}

std::optional<sql::TargetTable> ReadTableMetadata(Database& database, const TableName& name) {
  const sql::TextRows found = database.Query(
      fmt::format("SELECT table_oid, sql FROM duckdb_tables() WHERE {0} AND {1} UNION ALL "
                  "SELECT view_oid, NULL FROM duckdb_views() WHERE {0} AND {2}",
                  BuildSchemaCondition(name.schema), BuildNameCondition("table_name", name.table),
                  BuildNameCondition("view_name", name.table)));
  if (found.empty()) return std::nullopt;
  sql::TargetTable table{.name = name, .own_rows = GetDuckdbDialect().QuoteTable(name)};
  ReadColumns(database, found[0][0], found[0][1], table);
  if (found[0][1].empty()) {
    table.diagnostics.push_back(
        {.message = fmt::format("the target's {} is a view", name.ToString()),
         .hint = kNameConflictHint,
         .code = ErrorCode::kSchemaMismatch});
    return table;
  }
  ReadUniqueKeys(database, found[0][0], table);
  table.has_dependent_objects =
      database.HasRows("SELECT 1 FROM duckdb_indexes() WHERE table_oid = " + found[0][0]);
  table.has_triggers = database.HasRows(
      fmt::format("SELECT 1 FROM duckdb_triggers() WHERE {} AND {}",
                  BuildSchemaCondition(name.schema), BuildNameCondition("table_name", name.table)));
  if (table.has_triggers) sql::AddTriggerRisk(table, "drop them");
  ReadForeignKeys(database, table);
  return table;
}

}  // namespace tailrace::duckdb
