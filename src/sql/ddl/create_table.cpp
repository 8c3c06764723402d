#include "sql/ddl/create_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "common/bytes.h"
#include "common/strings.h"
#include "sql/binding/metadata_columns.h"
#include "sql/dml/sql_fragments.h"

namespace tailrace::sql {
namespace {

std::string AddColumn(const TableSchema& schema, const Column& column, const std::string& computed,
                      Catalog& catalog, CreateTablePlan& create_plan) {
  const Dialect& dialect = catalog.dialect();
  const bool leads_key = !schema.primary_key.empty() && schema.primary_key == schema.key &&
                         schema.columns[schema.key[0]].name == column.name;
  const bool in_key = std::ranges::contains(schema.key, schema.GetColumnIndex(column.name));
  const std::string identity = column.identity != IdentityGeneration::kNone
                                   ? dialect.BuildIdentityClause(column, leads_key)
                                   : "";
  const bool needs_nullable =
      dialect.features().empty_is_null && !in_key && CanBeEmpty(column.type);
  TargetColumn created{.name = column.name,
                       .type = column.type,
                       .not_null = (!column.nullable && !needs_nullable) ||
                                   (in_key && !dialect.features().nullable_keys),
                       .generated = !computed.empty(),
                       .always_identity = identity.contains("ALWAYS")};
  created.type.native = catalog.MapColumnType(schema, column);
  if (created.type.native == dialect.features().text_type)
    created.type = {.native = created.type.native};
  created.type.empty_is_null = dialect.features().empty_is_null && CanBeEmpty(created.type);
  std::string definition = dialect.Quote(column.name) + " " + created.type.native;
  if (created.generated) definition += " " + computed;
  if (!identity.empty()) definition += " " + identity;
  if (created.not_null) definition += " NOT NULL";
  create_plan.table.columns.push_back(std::move(created));
  return definition;
}

std::vector<std::string> AddColumns(const TableSchema& schema, Catalog& catalog,
                                    CreateTablePlan& create_plan) {
  std::multimap<int, std::string> by_position;
  int position = 0;  // Column IDs are not monotonic in every source.
  const bool as_bytes = schema.replication_options.stores_text_as_bytes() &&
                        catalog.info().charset != Charset::kAnyBytes;
  for (Column column : schema.columns) {
    if (as_bytes && column.type.kind == TypeKind::kText) column.type = {.kind = TypeKind::kBytes};
    position = std::max(position, column.id);
    by_position.emplace(position, AddColumn(schema, column, "", catalog, create_plan));
  }
  for (const Column& column : schema.computed) {
    const std::string clause = as_bytes ? "" : catalog.BuildGeneratedClause(column);
    if (!clause.empty())
      by_position.emplace(column.id, AddColumn(schema, column, clause, catalog, create_plan));
  }
  return by_position | std::views::values | std::ranges::to<std::vector>();
}

// Adds the missing metadata columns to `table` and returns their SQL definitions.
std::vector<std::string> DefineMetadataColumns(const TableMapping& mapping, Catalog& catalog,
                                               TargetTable& table,
                                               const std::string& after_default = "") {
  std::vector<std::string> definitions;
  for (const MetadataColumn metadata_column : kMetadataColumns) {
    const Column& column = GetMetadataColumnDefinition(metadata_column);
    if (!RequiresMetadataColumn(mapping, metadata_column) ||
        catalog.info().FindColumn(table.columns, column.name) != table.columns.end())
      continue;
    TargetColumn& added =
        table.columns.emplace_back(TargetColumn{.name = column.name, .type = column.type});
    added.type.native = catalog.MapType(column.type);
    const DialectFeatures& features = catalog.dialect().features();
    definitions.push_back(catalog.dialect().Quote(added.name) + " " + added.type.native);
    if (metadata_column == MetadataColumn::kDeleted && features.column_defaults)
      definitions.back() +=
          (features.has_booleans ? " DEFAULT false" : " DEFAULT 0") + after_default;
  }
  return definitions;
}

std::vector<std::string> AddKeys(const TableSchema& schema, const Dialect& dialect,
                                 TargetTable& table) {
  std::vector<std::string> constraints;
  if (!dialect.features().declares_keys) return constraints;
  // A deferrable key may have duplicates between the batches of a large transaction.
  const bool deferred = schema.primary_key_deferrable;
  // A soft-deleted row would block a later row with the same primary key value.
  const bool conflicts_with_soft_deletes =
      schema.replication_options.soft_deletes && schema.primary_key != schema.key;
  if (!schema.primary_key.empty() && !conflicts_with_soft_deletes &&
      (!deferred || dialect.features().deferrable_keys)) {
    table.primary_key = schema.GetColumnNames(schema.primary_key);
    table.unique_keys.push_back(table.primary_key);
    constraints.push_back(fmt::format("PRIMARY KEY ({}){}", dialect.QuoteAll(table.primary_key),
                                      deferred ? " DEFERRABLE INITIALLY DEFERRED" : ""));
  }
  if (!schema.key.empty() && schema.GetColumnNames(schema.key) != table.primary_key) {
    table.unique_keys.push_back(schema.GetColumnNames(schema.key));
    constraints.push_back(fmt::format("UNIQUE ({})", dialect.QuoteAll(table.unique_keys.back())));
  }
  return constraints;
}

// Indexes the foreign key columns; otherwise each replayed source cascade would scan the table.
void AddIndexes(const TableMapping& mapping, const Dialect& dialect, CreateTablePlan& create_plan) {
  const TableSchema& schema = *mapping.schema;
  std::vector<std::string> key = schema.GetColumnNames(schema.key);
  for (std::string& name : key) name = dialect.Quote(name);
  std::set<std::vector<std::string>> indexed;
  for (const CascadeRule& rule : schema.cascades) {
    if (!mapping.streams_changes || !schema.CanApplyCascade(rule)) continue;
    std::vector<std::string> parts;
    for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
      const Type& type =
          std::ranges::find(create_plan.table.columns, part.column, &TargetColumn::name)->type;
      const bool indexes_column =
          type.kind != TypeKind::kText || !dialect.features().indexes_expressions;
      parts.push_back(indexes_column ? dialect.Quote(part.column)
                                     : NormalizeKeyText(part, dialect.Quote(part.column)));
    }
    if (std::ranges::mismatch(parts, key).in1 == parts.end() || !indexed.insert(parts).second)
      continue;
    const std::string name =
        fmt::format("_tailrace_{:016x}", StableHash(create_plan.table.own_rows + Join(parts)));
    std::string sql = dialect.BuildCreateIndex(mapping.target, name, parts);
    if (!sql.empty())
      (dialect.features().keys_after_load ? create_plan.after_load : create_plan.indexes)
          .push_back(std::move(sql));
  }
}

void CheckNames(const Dialect& dialect, TargetTable& table) {
  const DialectFeatures& features = dialect.features();
  for (const std::string& name : {table.name.schema, table.name.table}) {
    if (!features.IsTooLong(name)) continue;
    table.diagnostics.push_back(
        {.message = fmt::format("the name {} is longer than the target's {} {}", name,
                                features.max_name_bytes,
                                features.names_in_characters ? "characters" : "bytes"),
         .hint = "choose a shorter name with --table FROM=TO or --schema"});
  }
  const auto check = [&](const std::string& name, NameKind kind, const char* hint) {
    const std::string validation_error = dialect.ValidateName(name, kind);
    if (validation_error.empty()) return;
    table.diagnostics.push_back(
        {.message = fmt::format("the target does not accept the name {}, which {}", name,
                                validation_error),
         .hint = hint});
  };
  check(table.name.schema, NameKind::kSchema, "choose another name with --schema FROM=TO");
  check(table.name.table, NameKind::kTable, "choose another name with --table FROM=TO");
  for (const TargetColumn& column : table.columns)
    check(column.name, NameKind::kColumn,
          "rename the column, or exclude it with --exclude-columns");
}

}  // namespace

bool CreateTablePlan::IsSatisfiedBy(const TargetTable& existing, const TargetInfo& info) const {
  const auto has_column = [&](const TargetColumn& planned) {
    const auto found = info.FindColumn(existing.columns, planned.name);
    return found != existing.columns.end() && found->type.native == planned.type.native &&
           !found->generated && !planned.generated && (planned.not_null || !found->not_null);
  };
  const auto same_key = [&](const auto& left, const auto& right) {
    const auto key = std::bind_front(&TargetInfo::NormalizeColumnName, &info);
    return std::ranges::equal(left, right, {}, key, key);
  };
  return std::ranges::all_of(table.columns, has_column) &&
         same_key(existing.primary_key, table.primary_key) &&
         std::ranges::is_permutation(existing.unique_keys, table.unique_keys, same_key);
}

CreateTablePlan PlanCreateTable(const TableMapping& mapping, Catalog& catalog) {
  const Dialect& dialect = catalog.dialect();
  const std::string name = dialect.QuoteTable(mapping.target);
  CreateTablePlan create_plan{.table = {.name = mapping.target, .own_rows = name}};
  const TableSchema& schema = mapping.merged_schema ? *mapping.merged_schema : *mapping.schema;
  std::vector<std::string> parts = AddColumns(schema, catalog, create_plan);
  parts.append_range(DefineMetadataColumns(mapping, catalog, create_plan.table));
  for (const std::string& constraint : AddKeys(schema, dialect, create_plan.table)) {
    // A key that the source does not enforce must exist during the load, so that a duplicate row
    // can be identified and rejected.
    if (dialect.features().keys_after_load && !schema.has_unenforced_key() &&
        !mapping.merged_schema) {
      create_plan.after_load.push_back(fmt::format("ALTER TABLE {} ADD {}", name, constraint));
    } else {
      parts.push_back(constraint);
    }
  }
  create_plan.create = fmt::format("{} {} ({}){}", dialect.features().create_table, name,
                                   Join(parts), dialect.BuildTableOptions(schema));
  AddIndexes(mapping, dialect, create_plan);
  if (!schema.unreplicated_objects.empty()) {
    create_plan.notes.push_back("not carried over: " + Join(schema.unreplicated_objects));
  }
  CheckNames(dialect, create_plan.table);
  return create_plan;
}

std::vector<std::string> AddMetadataColumns(const TableMapping& mapping, Catalog& catalog,
                                            TargetTable& table) {
  const DialectFeatures& features = catalog.dialect().features();
  std::vector<std::string> statements =
      DefineMetadataColumns(mapping, catalog, table, features.default_backfill_clause);
  for (std::string& sql : statements) {
    sql = fmt::format("ALTER TABLE {} {} {}", catalog.dialect().QuoteTable(table.name),
                      features.add_column, sql);
    if (!table.may_alter) {
      table.diagnostics.push_back(
          {.message = fmt::format(
               "target table {} needs a metadata column, and only its owner may add one",
               table.name.ToString()),
           .hint = sql,
           .code = ErrorCode::kMissingPrivilege});
    }
  }
  return statements;
}

}  // namespace tailrace::sql
