#include "connectors/sqlite/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/strings.h"
#include "connectors/sqlite/dialect.h"
#include "connectors/sqlite/generated_columns.h"
#include "connectors/sqlite/types.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::sqlite {
namespace {

constexpr const char* kColumns = R"(
  SELECT name, type, "notnull", dflt_value, hidden, pk FROM pragma_table_xinfo({}, 'main') WHERE hidden <> 1 ORDER BY cid
)";

// The column name is NULL for a partial index and for an expression.
constexpr const char* kUniqueKeys = R"(
  SELECT i.name, i.origin, CASE WHEN NOT i.partial THEN c.name END
  FROM pragma_index_list({}, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS c
  WHERE i."unique" AND c.key ORDER BY i.seq DESC, c.seqno
)";

// A key that names no columns references the primary key.
constexpr const char* kForeignKeys = R"(
  SELECT c.name || '/' || k.id, c.name, p.name, k."from",
    (SELECT name FROM pragma_table_info(p.name, 'main') WHERE name = k."to" COLLATE NOCASE OR (k."to" IS NULL AND pk = k.seq + 1)),
    k.on_delete NOT IN ('NO ACTION', 'RESTRICT'), k.on_update NOT IN ('NO ACTION', 'RESTRICT')
  FROM main.sqlite_schema AS c, pragma_foreign_key_list(c.name, 'main') AS k
  JOIN main.sqlite_schema AS p ON p.type = 'table' AND p.name = k."table" COLLATE NOCASE
  WHERE c.type = 'table' AND c.rootpage > 0 AND {} IN (c.name, p.name) ORDER BY c.name, k.id, k.seq
)";

std::string QuoteLiteral(const std::string& text) { return GetSqliteDialect().QuoteLiteral(text); }

std::optional<std::string> ReadGenerationSql(Database& database, const std::string& name) {
  const sql::TextRows rows =
      database.Query("SELECT lower(sql) FROM main.sqlite_schema WHERE type = 'table' AND name = " +
                     QuoteLiteral(name));
  if (rows.empty()) return std::nullopt;
  return ExtractGenerationSql(rows[0][0]);
}

void ReadColumns(Database& database, const std::string& name, bool strict,
                 sql::TargetTable& table) {
  std::map<int, std::string> key;
  std::optional<std::string> generation_sql;
  for (const auto& row : database.Query(fmt::format(kColumns, QuoteLiteral(name)))) {
    sql::TargetColumn& column = table.columns.emplace_back(
        sql::TargetColumn{.name = row[0],
                          .type = ParseType(strict && Lowercase(row[1]) == "any" ? "" : row[1]),
                          .not_null = row[2] == "1",
                          .has_default = !row[3].empty(),
                          .generated = row[4] != "0",
                          .default_sql = row[3].empty() ? "NULL" : "(" + row[3] + "\n)"});
    if (column.generated && !generation_sql) generation_sql = ReadGenerationSql(database, name);
    if (column.generated) column.generation_sql = generation_sql;
    if (row[5] != "0") key[ToNumber<int>(row[5]).value_or(0)] = row[0];
    const char* collation = nullptr;
    int is_autoincrement = 0;
    if (sqlite3_table_column_metadata(database.handle(), kSchema, name.c_str(), row[0].c_str(),
                                      nullptr, &collation, nullptr, nullptr,
                                      &is_autoincrement) != SQLITE_OK)
      continue;
    if (column.type.kind == TypeKind::kText && Lowercase(collation) != "binary")
      column.type.modifier = kCaseless;
    if (is_autoincrement != 0) column.sequence = name;
  }
  for (auto& [position, column] : key) table.primary_key.push_back(std::move(column));
}

void ReadUniqueKeys(Database& database, const std::string& name, sql::TargetTable& table) {
  std::string last;
  bool has_primary_index = false;
  for (const auto& row : database.Query(fmt::format(kUniqueKeys, QuoteLiteral(name)))) {
    if (std::exchange(last, row[0]) != row[0]) table.unique_keys.emplace_back();
    table.unique_keys.back().push_back(row[2]);
    has_primary_index = has_primary_index || row[1] == "pk";
  }
  for (std::vector<std::string>& key : table.unique_keys) {
    if (std::ranges::contains(key, "")) key.clear();
  }
  if (has_primary_index || table.primary_key.empty()) return;
  // The primary key is a rowid alias, for which SQLite generates a value instead of NULL.
  table.unique_keys.push_back(table.primary_key);
  const auto column =
      std::ranges::find(table.columns, table.primary_key[0], &sql::TargetColumn::name);
  column->not_null = column->has_default = true;
  column->default_sql = GetSqliteDialect().Quote(column->name);
}

void ReadForeignKeys(Database& database, const std::string& name, sql::TargetTable& table) {
  const auto resolve_name = [&](const std::string& other) {
    return other == name ? table.name : TableName{kSchema, other};
  };
  std::string last;
  for (const auto& row : database.Query(fmt::format(kForeignKeys, QuoteLiteral(name)))) {
    if (std::exchange(last, row[0]) != row[0]) {
      table.foreign_keys.push_back({.child = resolve_name(row[1]),
                                    .parent = resolve_name(row[2]),
                                    .acts_on_delete = row[5] == "1",
                                    .acts_on_update = row[6] == "1"});
    }
    table.foreign_keys.back().columns.push_back(row[3]);
    table.foreign_keys.back().parent_columns.push_back(row[4]);
  }
}

}  // namespace

std::optional<sql::TargetTable> ReadTableMetadata(Database& database, const TableName& name) {
  const sql::TextRows found = database.Query(
      fmt::format("SELECT name, type, strict, EXISTS (SELECT 1 FROM main.sqlite_schema WHERE type "
                  "= 'trigger' AND tbl_name = {0} COLLATE NOCASE) "
                  "FROM pragma_table_list({0}) WHERE schema = 'main'",
                  QuoteLiteral(name.table)));
  if (found.empty()) return std::nullopt;
  const std::string& catalog_name = found[0][0];
  sql::TargetTable table{.name = name,
                         .own_rows = GetSqliteDialect().QuoteTable(name),
                         .has_triggers = found[0][3] == "1"};
  ReadColumns(database, catalog_name, found[0][2] == "1", table);
  if (found[0][1] != "table") {
    table.diagnostics.push_back(
        {.message = fmt::format("the target's {} is not an ordinary table", name.ToString()),
         .hint = kNameConflictHint,
         .code = ErrorCode::kSchemaMismatch});
    return table;
  }
  ReadUniqueKeys(database, catalog_name, table);
  table.has_dependent_objects =
      database.HasRows(fmt::format("SELECT 1 FROM pragma_index_list({}, 'main') "
                                   "WHERE origin = 'c' AND name NOT GLOB '_tailrace*'",
                                   QuoteLiteral(catalog_name)));
  ReadForeignKeys(database, catalog_name, table);
  return table;
}

}  // namespace tailrace::sqlite
