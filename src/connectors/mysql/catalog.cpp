#include "connectors/mysql/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/map_to_vector.h"
#include "common/mysql_lexer.h"
#include "common/strings.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

using Action = CascadeRule::Action;

// Bounded, so that continuous DDL on unselected tables cannot stall a pipeline.
constexpr int kMaxCatalogReads = 10;

// Aria reports transaction support but cannot roll back, so savepoint support is tested too.
constexpr const char* kTables = R"(
  SELECT table_schema, table_name, table_type, engine, table_rows,
    engine IN (SELECT e.engine FROM information_schema.engines AS e WHERE transactions = 'YES' AND savepoints = 'YES'), data_length
  FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW') AND {}
)";

constexpr const char* kColumns = R"(
  SELECT table_schema, table_name, column_name, column_type, character_set_name, collation_name, is_nullable,
    column_default IS NOT NULL AND (is_nullable = 'NO' OR column_default <> 'NULL'), extra, generation_expression, column_key, privileges
  FROM information_schema.columns WHERE {} ORDER BY ordinal_position
)";

constexpr const char* kIndexes = R"(
  SELECT table_schema, table_name, index_name, column_name, non_unique,
    sub_part IS NULL AND column_name IS NOT NULL AND (index_type = 'BTREE' OR index_name = 'PRIMARY')
  FROM information_schema.statistics WHERE {} ORDER BY index_name, seq_in_index
)";

constexpr const char* kTriggers = R"(
  SELECT event_object_schema, event_object_table, LOWER(action_statement) REGEXP '@tailrace([^0-9a-z_.$]|$)'
  FROM information_schema.triggers WHERE {}
)";

constexpr const char* kReferences = R"(
  SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
  FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL AND {} ORDER BY ordinal_position
)";

std::vector<std::string> ExtractColumnNames(const std::string& expression) {
  std::vector<std::string> names;
  for (const Token& token : Tokenize(expression)) {
    if (token.kind == Token::Kind::kQuoted) names.push_back(token.text);
  }
  return names;
}

void AddColumn(bool mariadb, const std::vector<std::string>& row, Relation& table) {
  const std::string& expression = row[9];
  const std::string extra = Lowercase(row[8]);
  if (expression == "ROW END") table.row_end = row[2];
  table.columns.push_back({.name = row[2],
                           .type = ParseType(row[3], row[4], row[5]),
                           .nullable = row[6] == "YES",
                           .has_default = row[7] == "1",
                           .auto_increment = extra.contains("auto_increment"),
                           .updates_timestamp = extra.contains("on update"),
                           .generated = !expression.empty(),
                           .inputs = ExtractColumnNames(expression),
                           .unlogged = mariadb && extra.contains("virtual"),
                           .in_row_identity = row[10] == "PRI",
                           .has_legacy_time_format = row[3].ends_with(") /* mariadb-5.3 */"),
                           .privileges = row[11],
                           .expression = expression});
}

void AddIndexPart(const std::vector<std::string>& row, Relation& table) {
  if (table.indexes.empty() || table.indexes.back().name != row[2])
    table.indexes.push_back({.name = row[2], .unique = row[4] == "0"});
  Index& index = table.indexes.back();
  if (table.row_end.empty() || row[3] != table.row_end) index.columns.push_back(row[3]);
  index.supports_key_lookup = index.supports_key_lookup && row[5] == "1";
}

// Parses ON DELETE and ON UPDATE from SHOW CREATE TABLE, because information_schema hides them from
// a read-only user.
void ParseReferentialActions(const std::vector<Token>& definition, const std::string& name,
                             ForeignKeyInfo& reference) {
  TokenStream in(definition);
  while (!in.done() && !(in.Skip("constraint") && in.Next().text == name && in.Skip("foreign")))
    in.Next();
  for (int depth = 0; !in.done() && depth >= 0 && (depth > 0 || !in.NextIs(","));) {
    if (!in.Skip("on")) {
      depth += (in.NextIs("(") ? 1 : 0) - (in.NextIs(")") ? 1 : 0);
      in.Next();
      continue;
    }
    Action& action = in.NextIs("delete") ? reference.on_delete : reference.on_update;
    in.Next();
    if (in.Skip("cascade")) action = Action::kCascade;
    if (in.Skip("set") && in.Skip("null")) action = Action::kSetNull;
  }
  reference.key.acts_on_delete = reference.on_delete != Action::kNone;
  reference.key.acts_on_update = reference.on_update != Action::kNone;
}

std::vector<Token> ReadTableDefinition(Connection& connection, const TableName& table) {
  try {
    return Tokenize(connection.Query("SHOW CREATE TABLE " + Quote(table))[0][1]);
  } catch (const ServerError& error) {
    if (error.code() != kNoSuchTable && !IsAccessDenied(error.code())) throw;
    return {};
  }
}

Catalog QueryRelations(Connection& connection, const std::string& schema,
                       const std::optional<std::string>& table) {
  const auto where = [&](const char* schema_column = "table_schema",
                         const char* table_column = "table_name") {
    return fmt::format(
        "{} = {}{}", schema_column, QuoteLiteral(schema),
        table ? fmt::format(" AND {} = {}", table_column, QuoteLiteral(*table)) : "");
  };
  Catalog found;
  for (const auto& row : connection.Query(fmt::format(kTables, where()))) {
    found[{row[0], row[1]}] = {.name = {row[0], row[1]},
                               .is_view = row[2] == "VIEW",
                               .engine = row[3],
                               .transactional = row[5] == "1" || row[2] == "VIEW",
                               .estimated_rows = ToNumber<int64_t>(row[4]).value_or(0),
                               .data_bytes = ToNumber<int64_t>(row[6]).value_or(0),
                               .row_end = row[2] == "SYSTEM VERSIONED" ? "row_end" : ""};
  }
  if (found.empty()) return found;
  const auto for_each = [&](const std::string& query, const auto& add) {
    for (const auto& row : connection.Query(query)) {
      if (const auto entry = found.find({row[0], row[1]}); entry != found.end())
        add(row, entry->second);
    }
  };
  for_each(fmt::format(kColumns, where()), std::bind_front(AddColumn, connection.is_mariadb()));
  for_each(fmt::format(kIndexes, where()), AddIndexPart);
  for_each(fmt::format(kTriggers, where("event_object_schema", "event_object_table")),
           [](const auto& row, Relation& relation) {
             ++relation.triggers;
             if (row[2] != "1") relation.has_unguarded_trigger = true;
           });
  if (table) return found;
  for (ForeignKeyInfo& reference : ReadForeignKeys(connection, schema)) {
    if (const auto child = found.find(reference.key.child); child != found.end())
      child->second.references.push_back(std::move(reference));
  }
  return found;
}

bool HasColumns(const Catalog& catalog, const TableName& name,
                const std::vector<std::string>& columns) {
  const auto table = catalog.find(name);
  return table != catalog.end() && std::ranges::all_of(columns, [&](const std::string& column) {
           return table->second.FindColumn(column) != nullptr;
         });
}

// True if `table` has no columns, no index for its key, or a foreign key with an unknown column.
// Either DDL ran between the catalog queries, or the user's privileges hide that part.
bool IsIncomplete(const Relation& table, const Catalog& catalog) {
  const auto lacks_index = [&](const Attribute& column) {
    return column.in_row_identity && column.name != table.row_end &&
           std::ranges::none_of(table.indexes, [&](const Index& index) {
             return std::ranges::contains(index.columns, column.name);
           });
  };
  const auto has_unknown_column = [&](const ForeignKey& key) {
    return !HasColumns(catalog, key.child, key.columns) ||
           (key.parent.schema == key.child.schema &&
            !HasColumns(catalog, key.parent, key.parent_columns));
  };
  return !table.is_view &&
         (table.columns.empty() || std::ranges::any_of(table.columns, lacks_index) ||
          std::ranges::any_of(table.references, has_unknown_column, &ForeignKeyInfo::key));
}

}  // namespace

const Attribute* Relation::FindColumn(const std::string& column) const {
  const auto found = std::ranges::find(
      columns, Lowercase(column), [](const Attribute& other) { return Lowercase(other.name); });
  return found != columns.end() ? &*found : nullptr;
}

Catalog ReadRelations(Connection& connection, const std::string& schema,
                      const std::optional<std::string>& table) {
  // information_schema has no snapshots, so the read is repeated until no table is incomplete, or
  // two consecutive reads agree on the incomplete tables and their column names.
  using ColumnNames = std::map<TableName, std::vector<std::string>>;
  ColumnNames previous;
  for (int attempt = 1;; ++attempt) {
    Catalog catalog = QueryRelations(connection, schema, table);
    ColumnNames incomplete;
    for (const auto& [name, relation] : catalog) {
      if (IsIncomplete(relation, catalog))
        incomplete[name] = MapToVector(relation.columns, &Attribute::name);
    }
    if (incomplete.empty() || incomplete == previous || attempt == kMaxCatalogReads) return catalog;
    previous = std::move(incomplete);
  }
}

void MarkHiddenDefinitions(Connection& connection, Catalog& catalog) {
  // Unlike information_schema.column_privileges, this includes the privileges of active roles.
  std::string grants;
  CatchServerError([&] {
    for (const auto& row : connection.Query("SHOW GRANTS")) grants += Lowercase(row[0]);
  });
  const auto is_denied = [&](const std::string& query) {
    const auto error = connection.TryQuery(query);
    return error && IsAccessDenied(error->code());
  };
  for (auto& [name, relation] : catalog) {
    if (!grants.contains(") on " + Lowercase(Quote(name)))) continue;
    relation.has_hidden_definition = is_denied("SHOW CREATE TABLE " + Quote(name));
    relation.has_hidden_columns = relation.has_hidden_definition &&
                                  is_denied(fmt::format("SELECT * FROM {} LIMIT 0", Quote(name)));
  }
}

std::vector<ForeignKeyInfo> ReadForeignKeys(Connection& connection,
                                            const std::optional<std::string>& schema) {
  std::map<TableName, std::map<std::string, ForeignKeyInfo>> by_table;
  for (const auto& row : connection.Query(
           fmt::format(kReferences, schema ? "table_schema = " + QuoteLiteral(*schema) : "TRUE"))) {
    ForeignKey& key = by_table[{row[0], row[1]}][row[2]].key;
    key.child = {row[0], row[1]};
    key.columns.push_back(row[3]);
    key.parent = {row[4], row[5]};
    key.parent_columns.push_back(row[6]);
  }
  std::vector<ForeignKeyInfo> references;
  for (auto& [table, keys_by_name] : by_table) {
    const std::vector<Token> definition = ReadTableDefinition(connection, table);
    for (auto& [name, reference] : keys_by_name) {
      ParseReferentialActions(definition, name, reference);
      references.push_back(std::move(reference));
    }
  }
  return references;
}

std::string QueryTableProperty(Connection& connection, const TableName& table,
                               std::string_view expression) {
  return connection.QueryValue(fmt::format(
      "SELECT {} FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
      expression, QuoteLiteral(table.schema), QuoteLiteral(table.table)));
}

}  // namespace tailrace::mysql
