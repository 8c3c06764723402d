#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/mysql/connection.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// Table metadata from information_schema, used for both sources and targets.

struct Attribute {
  std::string name;
  Type type;
  bool nullable = true;
  bool has_default = false;
  bool auto_increment = false;
  bool updates_timestamp = false;  // ON UPDATE CURRENT_TIMESTAMP.
  bool generated = false;
  std::vector<std::string> inputs;      // The columns that `expression` references.
  bool unlogged = false;                // Omitted from a minimal row image even when it changes.
  bool in_row_identity = false;         // Part of the key that a minimal before-image holds.
  bool has_legacy_time_format = false;  // Fractional seconds in the format before MariaDB 10.1.
  std::string privileges;
  std::string expression;  // The generation expression, if any.
};

struct Index {
  std::string name;
  std::vector<std::string> columns;
  bool unique = false;
  bool supports_key_lookup = true;  // A B-tree on whole columns, not prefixes or expressions.
};

struct ForeignKeyInfo {
  ForeignKey key;
  CascadeRule::Action on_delete = CascadeRule::Action::kNone;
  CascadeRule::Action on_update = CascadeRule::Action::kNone;
};

struct Relation {
  TableName name;
  bool is_view = false;
  std::string engine;
  bool transactional = true;
  int64_t estimated_rows = 0;
  int64_t data_bytes = 0;
  // The user has only column privileges, so the server hides the table's definition.
  bool has_hidden_definition = false;
  bool has_hidden_columns = false;  // Some columns are hidden too.
  int triggers = 0;
  // A trigger body does not test @tailrace, or is not visible.
  bool has_unguarded_trigger = false;
  // For a system-versioned table, the column that distinguishes history rows from current rows.
  std::string row_end;
  std::vector<Attribute> columns;
  std::vector<Index> indexes;
  std::vector<ForeignKeyInfo> references;

  [[nodiscard]] const Attribute* FindColumn(const std::string& column) const;
};

using Catalog = std::map<TableName, Relation>;

// Returns the tables and views of `schema`; or, if `table` is given, only that one, without its
// foreign keys.
Catalog ReadRelations(Connection& connection, const std::string& schema,
                      const std::optional<std::string>& table);

// Finds the relations that the user can see only through column privileges.
void MarkHiddenDefinitions(Connection& connection, Catalog& catalog);

// Returns the foreign keys of the tables in `schema`, or in all schemas.
std::vector<ForeignKeyInfo> ReadForeignKeys(Connection& connection,
                                            const std::optional<std::string>& schema);

// Returns the value of `expression` in the row of information_schema.tables for `table`, or an
// empty string if there is no such table.
std::string QueryTableProperty(Connection& connection, const TableName& table,
                               std::string_view expression);

}  // namespace tailrace::mysql
