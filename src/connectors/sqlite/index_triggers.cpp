#include "connectors/sqlite/index_triggers.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "connectors/sqlite/catalog.h"
#include "connectors/sqlite/dialect.h"

namespace tailrace::sqlite {
namespace {

constexpr const char* kVirtualTables =
    "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND rootpage = 0";

constexpr const char* kTablesWithConflictClause =
    "SELECT 1 FROM main.sqlite_schema WHERE type = 'table' AND sql LIKE '%conflict%'";

// The triggers of ordinary tables whose text mentions a virtual table.
constexpr const char* kCandidateTriggers = R"(
  SELECT g.name, t.name, g.sql FROM main.sqlite_schema g
  JOIN main.sqlite_schema t ON t.type = 'table' AND t.name = g.tbl_name COLLATE NOCASE
  WHERE g.type = 'trigger' AND EXISTS (SELECT 1 FROM ({}) v WHERE instr(lower(g.sql), lower(v.name)))
  ORDER BY g.rowid
)";

struct TriggerWrites {
  std::string trigger;
  std::set<std::string> tables;
};

int RecordTriggerWrite(void* writes, int action, const char* table, const char* /*column*/,
                       const char* /*schema*/, const char* trigger) {
  auto& recorded = *static_cast<TriggerWrites*>(writes);
  const bool is_write =
      action == SQLITE_INSERT || action == SQLITE_UPDATE || action == SQLITE_DELETE;
  if (is_write && trigger != nullptr && recorded.trigger == trigger) recorded.tables.insert(table);
  return SQLITE_OK;
}

// Returns the tables that the TEMP trigger writes to, or nullopt if it cannot be compiled.
std::optional<std::set<std::string>> FindWrittenTables(Database& database,
                                                       const std::string& trigger,
                                                       const std::string& table) {
  const sql::Dialect& dialect = GetSqliteDialect();
  std::vector<std::string> assignments;
  for (const auto& row : database.Query(fmt::format(
           "SELECT name FROM pragma_table_info({}, 'main')", dialect.QuoteLiteral(table))))
    assignments.push_back(dialect.Quote(row[0]) + " = NULL");
  const std::string quoted = dialect.QuoteTable({kSchema, table});
  TriggerWrites writes{.trigger = trigger};
  bool compiles = true;
  // The statements are only prepared, which compiles their triggers.
  sqlite3_set_authorizer(database.handle(), RecordTriggerWrite, &writes);
  for (const std::string& sql :
       {fmt::format("INSERT INTO {} DEFAULT VALUES", quoted),
        fmt::format("UPDATE {} SET {}", quoted, Join(assignments)), "DELETE FROM " + quoted}) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(database.handle(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK)
      compiles = false;
    sqlite3_finalize(statement);
  }
  sqlite3_set_authorizer(database.handle(), nullptr, nullptr);
  return compiles ? std::optional(writes.tables) : std::nullopt;
}

}  // namespace

void IndexTriggers::Refresh(Database& database, bool allows_side_effects) {
  const std::string version =
      fmt::format("{}/{}", database.Query("PRAGMA main.schema_version")[0][0], allows_side_effects);
  if (version == refreshed_for_) return;
  const auto drop = [&](const std::string& trigger) {
    database.Execute("DROP TRIGGER temp." + GetSqliteDialect().Quote(trigger));
  };
  for (const auto& row :
       database.Query("SELECT name FROM temp.sqlite_schema WHERE type = 'trigger'"))
    drop(row[0]);
  unsafe_tables_.clear();
  const sql::TextRows virtual_tables = database.Query(kVirtualTables);
  const auto is_virtual = [&](const std::string& table) {
    return std::ranges::contains(virtual_tables, std::vector{table});
  };
  for (const auto& row : virtual_tables.empty()
                             ? sql::TextRows()
                             : database.Query(fmt::format(kCandidateTriggers, kVirtualTables))) {
    // SQLite normalizes the start of the stored statement to "CREATE TRIGGER".
    database.Execute("CREATE TEMP " + row[2].substr(std::string_view("CREATE ").size()));
    const auto tables = FindWrittenTables(database, row[0], row[1]);
    const bool maintains_index = tables && std::ranges::any_of(*tables, is_virtual);
    const bool is_unsafe =
        !tables || (maintains_index && !std::ranges::all_of(*tables, is_virtual));
    if (is_unsafe) unsafe_tables_.insert(Lowercase(row[1]));
    if (!maintains_index || (is_unsafe && !allows_side_effects)) drop(row[0]);
  }
  keeps_conflict_clauses_ = !virtual_tables.empty() && !database.HasRows(kTablesWithConflictClause);
  refreshed_for_ = version;
}

}  // namespace tailrace::sqlite
