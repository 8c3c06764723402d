#include "connectors/postgres/source/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/source/inheritance.h"

namespace tailrace::postgres {
namespace {

using NameSet = std::set<std::string>;

// Returns the index that serves as the replica identity, or null.
const UniqueIndex* FindIdentityIndex(const Relation& relation) {
  for (const UniqueIndex& index : relation.unique_indexes) {
    if (relation.replica_identity == 'd' && index.primary && !index.deferrable) return &index;
    if (relation.replica_identity == 'i' && index.replica_identity) return &index;
  }
  return nullptr;
}

NameSet GetColumnNames(const Relation& relation, const std::vector<int>& ids) {
  NameSet names;
  for (const int id : ids) {
    if (const Attribute* attribute = relation.FindColumn(id)) names.insert(attribute->column.name);
  }
  return names;
}

bool IsLogged(const Attribute& attribute, const Relation& table, const Catalog& catalog) {
  if (attribute.generated != 's') return attribute.generated == 0;
  return table.column_list ? std::ranges::contains(*table.column_list, attribute.column.id)
                           : catalog.publication.generated_columns;
}

// Returns the generated columns of `leaf` that the log omits. A partition has the columns of
// `table`, but an inheritance child can have more.
std::vector<std::string> ListUnloggedColumns(const Relation& leaf, const Relation& table,
                                             const Catalog& catalog) {
  const Relation& relation = leaf.fold_count > 0 ? leaf : table;
  std::vector<std::string> names;
  for (const Attribute& attribute : relation.attributes) {
    if (!IsLogged(attribute, relation, catalog)) names.push_back(attribute.column.name);
  }
  return names;
}

std::shared_ptr<const SourceExpression> DescribeExpression(const Attribute& generated,
                                                           const Relation& table) {
  auto expression = std::make_shared<SourceExpression>(SourceExpression{generated.expression});
  for (const int id : generated.column.computed_from) {
    const Attribute* input = table.FindColumn(id);
    if (input == nullptr) return std::make_shared<SourceExpression>();  // tableoid.
    if (std::ranges::contains(expression->inputs, id, &Column::id)) continue;
    Column& column = expression->inputs.emplace_back(input->column);
    if (!input->collation.empty()) column.type.native += " COLLATE " + input->collation;
  }
  for (const Relation* leaf : table.GetLeaves()) {
    const Attribute* inherited = leaf->FindColumn(generated.column.name);
    if (inherited != nullptr && inherited->expression != generated.expression)
      expression->sql.clear();
  }
  return expression;
}

// Returns the names of the columns that the log must contain for `schema`.
NameSet ListRequiredColumns(const TableSchema& schema) {
  NameSet names;
  for (const Column& column : schema.columns) {
    if (!column.source_expression) {
      names.insert(column.name);
      continue;
    }
    for (const Column& input : column.source_expression->inputs) names.insert(input.name);
  }
  return names;
}

// Returns the column indexes of `index`; empty if any column is nullable or not published.
std::vector<size_t> GetKeyColumns(const UniqueIndex& index, const TableSchema& schema) {
  std::vector<size_t> key;
  for (const int id : index.columns) {
    const auto column = std::ranges::find(schema.columns, id, &Column::id);
    if (column == schema.columns.end() || column->nullable || column->source_expression) return {};
    const size_t position = column - schema.columns.begin();
    if (!std::ranges::contains(key, position)) key.push_back(position);
  }
  return key;
}

void ChooseKeys(const Relation& table, TableSchema& schema) {
  // Partitions have their own replica identities, so the parent's is irrelevant.
  const UniqueIndex* identity = table.kind == 'p' ? nullptr : FindIdentityIndex(table);
  if (identity != nullptr) schema.key = GetKeyColumns(*identity, schema);
  for (const UniqueIndex& index : table.unique_indexes) {
    if (index.primary) {
      schema.primary_key = GetKeyColumns(index, schema);
      schema.primary_key_deferrable = index.deferrable;
    }
    // A deferrable key may be duplicated for a while, so it cannot identify a row.
    if (schema.key.empty() && !index.deferrable) schema.key = GetKeyColumns(index, schema);
  }
}

std::vector<const Relation*> ListLeavesWithoutFullIdentity(const Relation& table) {
  std::vector<const Relation*> leaves = table.GetLeaves();
  std::erase_if(leaves, [](const Relation* leaf) {
    return leaf->replica_identity == 'f' || leaf->kind == 'f';
  });
  return leaves;
}

// Returns the leaves of `table` whose replica identity does not identify the rows of `schema`.
std::vector<const Relation*> ListLeavesWithoutIdentity(const Relation& table,
                                                       const TableSchema& schema) {
  const NameSet key(std::from_range, schema.GetColumnNames(schema.key));
  std::vector<const Relation*> leaves = ListLeavesWithoutFullIdentity(table);
  std::erase_if(leaves, [&](const Relation* leaf) {
    const UniqueIndex* index = FindIdentityIndex(*leaf);
    return index != nullptr && GetColumnNames(*leaf, index->columns) == key;
  });
  return leaves;
}

std::string FormatFullIdentityHint(const Relation& table, const Subscription& subscription) {
  const bool will_alter =
      subscription.may_alter_tables && subscription.needs_full_row_images(table.name);
  const std::vector<const Relation*> leaves = ListLeavesWithoutFullIdentity(table);
  const bool owned = std::ranges::all_of(leaves, &Relation::owned);
  if (leaves.empty() || (will_alter && owned)) return {};
  return fmt::format("run {}{}", Join(MapToVector(leaves, BuildFullIdentitySql), "; "),
                     owned ? "; or let tailrace do so with --fix-source" : "");
}

void RecordUnreplicatedDefaults(int64_t count, TableSchema& schema) {
  if (count > 0)
    schema.unreplicated_objects.push_back(
        fmt::format("defaults and generation expressions ({})", count));
}

// Returns the properties that do not depend on whether `table` is replicated or read once.
SourceTable DescribeRelation(const Relation& table) {
  SourceTable described{.schema = {.id = std::to_string(table.oid),
                                   .name = table.name,
                                   .unreplicated_objects = table.extras,
                                   .has_row_security = table.has_row_security}};
  for (const Relation* leaf : table.GetLeaves()) {
    described.schema.estimated_rows += leaf->estimated_rows;
    if (leaf->has_row_security) described.schema.has_row_security = true;
    for (; leaf->parent != nullptr; leaf = leaf->parent)
      described.partitions.push_back({std::to_string(leaf->oid), leaf->name});
  }
  return described;
}

void AddError(Diagnostics& diagnostics, std::string message, std::string hint,
              ErrorCode code = ErrorCode::kFailed) {
  diagnostics.push_back({.message = std::move(message), .hint = std::move(hint), .code = code});
}

void CheckLogging(const Relation& leaf, const Relation& table, Diagnostics& diagnostics) {
  const std::string subject = FormatLeafSubject(table, leaf);
  if (leaf.kind == 'f') {
    AddError(diagnostics,
             subject + " is a foreign table, whose changes are not in the write-ahead log",
             "exclude the table with --exclude");
  } else if (leaf.unlogged) {
    AddError(
        diagnostics, subject + " is unlogged, so its changes are not in the write-ahead log",
        fmt::format("ALTER TABLE {} SET LOGGED, or exclude it with --exclude", Quote(leaf.name)));
  }
}

void ReportMissingIdentity(const Relation& leaf, const Relation& table, Diagnostics& diagnostics) {
  const UniqueIndex* index = FindIdentityIndex(leaf);
  std::string message = FormatLeafSubject(table, leaf) + " has no replica identity, so ";
  message += leaf.IsPublished() ? "the source's own updates and deletes of it are failing"
                                : "publishing it would make the source's updates and deletes fail";
  if (index != nullptr) {
    const NameSet names = GetColumnNames(leaf, index->columns);
    message = fmt::format(
        "the write-ahead log identifies the rows of {} by {}, which does not identify a row "
        "among the columns and partitions that are copied",
        FormatLeafSubject(table, leaf), Join({names.begin(), names.end()}));
  }
  AddError(diagnostics, message,
           fmt::format(
               "run {}; or {}", BuildFullIdentitySql(&leaf),
               leaf.owned ? "let tailrace do so with --fix-source" : "exclude it with --exclude"),
           ErrorCode::kNoRowIdentifier);
}

// Version 18 rejects the application's updates if the replica identity includes an unpublished
// column.
void CheckGeneratedColumns(const Relation& table, const TableSchema& schema, const Catalog& catalog,
                           const Subscription& subscription, Diagnostics& diagnostics) {
  const bool full = !ListLeavesWithoutIdentity(table, schema).empty() ||
                    subscription.needs_full_row_images(table.name) ||
                    std::ranges::contains(table.GetLeaves(), 'f', &Relation::replica_identity);
  if (!full) return;
  std::vector<std::string> column_names = ListUnloggedColumns(table, table, catalog);
  for (const Relation* child : table.folded_children)
    column_names.append_range(ListUnloggedColumns(*child, table, catalog));
  for (const std::string& column_name : column_names) {
    AddError(diagnostics,
             fmt::format("with REPLICA IDENTITY FULL and the unpublished generated column {}, "
                         "PostgreSQL would reject the source's own updates and deletes",
                         column_name),
             "identify its rows by a primary key with REPLICA IDENTITY DEFAULT, or --exclude it",
             ErrorCode::kNoRowIdentifier);
  }
}

void CheckOwnership(const Relation& table, const TableSchema& schema, Diagnostics& diagnostics) {
  for (const Relation* relation : ListRelationsToPublish(table, schema)) {
    if (relation->owned || !relation->membership.empty()) continue;
    AddError(diagnostics, fmt::format("only its owner can publish {}", relation->name.ToString()),
             "connect as the owner or a member of that role; or have an administrator create a "
             "publication, and name it with --publication",
             ErrorCode::kMissingPrivilege);
  }
}

void CheckAdministratorsPublication(const Relation& table, const TableSchema& schema,
                                    const Catalog& catalog, Diagnostics& diagnostics) {
  if (catalog.publication.oid.empty()) return;  // Reported once, for the pipeline.
  const std::string name = Quote(catalog.publication.name);
  std::set<const Relation*> relations{&table};
  for (const Relation* leaf : table.GetLeaves()) {
    if (!leaf->IsPublished()) {
      AddError(diagnostics,
               fmt::format("{} is not in publication {}", FormatLeafSubject(table, *leaf), name),
               fmt::format("ALTER PUBLICATION {} ADD TABLE {}", name, Quote(leaf->name)),
               ErrorCode::kPublicationMismatch);
    }
    for (; leaf != nullptr; leaf = leaf->parent) relations.insert(leaf);
  }
  for (const Relation* relation : relations) {
    if (catalog.publication.via_root && relation->kind == 'p' && relation->IsPublishedDirectly() &&
        !table.IsPublishedDirectly()) {
      AddError(
          diagnostics,
          fmt::format(
              "publication {} publishes the table's changes under the name of its partition {}",
              name, relation->name.ToString()),
          fmt::format("ALTER PUBLICATION {} ADD TABLE {}", name, Quote(table.name)),
          ErrorCode::kPublicationMismatch);
    }
    if (relation->row_filter) {
      AddError(diagnostics, fmt::format("publication {} excludes some of the table's rows", name),
               "publish it without a WHERE clause", ErrorCode::kPublicationMismatch);
    }
    if (!relation->column_list) continue;
    const NameSet listed = GetColumnNames(*relation, *relation->column_list);
    for (const std::string& column : ListRequiredColumns(schema)) {
      if (listed.contains(column)) continue;
      AddError(diagnostics, fmt::format("publication {} excludes column {}", name, column),
               "publish the column; or exclude it, and any column that is generated from it, with "
               "--exclude-columns",
               ErrorCode::kPublicationMismatch);
    }
  }
}

}  // namespace

Diagnostics CheckSelectPrivileges(const Relation& table, const TableSchema& schema) {
  const auto unreadable = [&](const Column& column) {
    return !table.FindColumn(column.id)->readable;
  };
  Diagnostics diagnostics;
  const auto add_error = [&](const char* message, const std::string& hint) {
    AddError(diagnostics, message, hint, ErrorCode::kMissingPrivilege);
  };
  if (!table.has_schema_usage) {
    add_error("this user may not use the table's schema",
              fmt::format("GRANT USAGE ON SCHEMA {} TO the user", Quote(table.name.schema)));
  }
  if (std::ranges::any_of(schema.columns, unreadable)) {
    add_error("this user may not read the table",
              fmt::format("GRANT SELECT ON {} TO the user, or exclude the table with --exclude",
                          Quote(table.name)));
  }
  if (table.hides_rows) {
    add_error("row-level security would hide some of the table's rows from this user",
              "ALTER ROLE the user BYPASSRLS, or exclude the table with --exclude");
  }
  return diagnostics;
}

SourceTable MakeSourceTable(const Relation& table) {
  SourceTable source_table = DescribeRelation(table);
  source_table.selected_by_default =
      (table.kind == 'r' || table.kind == 'p') && !IsTimescaleInternal(table);
  source_table.foreign_keys = table.foreign_keys;
  TableSchema& schema = source_table.schema;
  for (const Attribute& attribute : table.attributes) schema.columns.push_back(attribute.column);
  RecordUnreplicatedDefaults(std::ranges::count(table.attributes, true, &Attribute::has_default),
                             schema);
  // The primary key comes first. Between transactions a deferrable key is unique too.
  for (const UniqueIndex& index : table.unique_indexes) {
    if (schema.key.empty()) schema.key = GetKeyColumns(index, schema);
    if (!index.primary) continue;
    schema.primary_key = schema.key;
    schema.primary_key_deferrable = index.deferrable;
  }
  if (!table.folded_children.empty()) {
    schema.storage_fingerprint = MakeRelationsFingerprint(table);
    MarkKeyUnenforced(schema);
  }
  return source_table;
}

SourceTable DescribeTable(const Relation& table, const Catalog& catalog,
                          const Subscription& subscription) {
  SourceTable described = DescribeRelation(table);
  TableSchema& schema = described.schema;
  schema.storage_fingerprint = MakeStorageFingerprint(table, catalog);
  int defaults = 0;
  for (const Attribute& attribute : table.attributes) {
    Column& column = schema.columns.emplace_back(attribute.column);
    if (IsLogged(attribute, table, catalog)) {
      column.expression.clear();
      defaults += attribute.has_default ? 1 : 0;
    } else {
      column.source_expression = DescribeExpression(attribute, table);
    }
  }
  RecordUnreplicatedDefaults(defaults, schema);
  ChooseKeys(table, schema);
  if (!table.folded_children.empty()) {
    MarkKeyUnenforced(schema);
    // A full before-image identifies a row even if the children repeat its key.
    if (ListLeavesWithoutFullIdentity(table).empty() &&
        !subscription.needs_full_row_images(table.name))
      RemoveKeys(schema);
  }
  schema.full_row_image_hint = FormatFullIdentityHint(table, subscription);
  described.selected_by_default = table.kind != 'f' && !IsTimescaleInternal(table) &&
                                  (!subscription.publication || table.IsPublished() ||
                                   std::ranges::any_of(table.GetLeaves(), &Relation::IsPublished));
  return described;
}

std::vector<const Relation*> ListRelationsToAlter(const Relation& table, const TableSchema& schema,
                                                  const Subscription& subscription) {
  if (!subscription.may_alter_tables) return {};
  return subscription.needs_full_row_images(table.name) ? ListLeavesWithoutFullIdentity(table)
                                                        : ListLeavesWithoutIdentity(table, schema);
}

std::string BuildFullIdentitySql(const Relation* relation) {
  return fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL", Quote(relation->name));
}

std::vector<const Relation*> ListRelationsToPublish(const Relation& table,
                                                    const TableSchema& schema) {
  if (table.kind == 'p' && !schema.key.empty() && schema.key == schema.primary_key) return {&table};
  return table.GetLeaves();
}

bool IsUnwritableIfPublished(const Relation& leaf, const Relation& table, const Catalog& catalog,
                             int server_version) {
  if (leaf.replica_identity != 'f') return leaf.kind != 'f' && FindIdentityIndex(leaf) == nullptr;
  return server_version >= 18 && !ListUnloggedColumns(leaf, table, catalog).empty();
}

Diagnostics CheckReplicatedTable(const Relation& table, const TableSchema& schema,
                                 const Catalog& catalog, const Subscription& subscription,
                                 int server_version) {
  Diagnostics diagnostics = CheckSelectPrivileges(table, schema);
  for (const Relation* leaf : table.GetLeaves()) CheckLogging(*leaf, table, diagnostics);
  for (const Relation* leaf : ListLeavesWithoutIdentity(table, schema)) {
    if (!subscription.may_alter_tables || !leaf->owned)
      ReportMissingIdentity(*leaf, table, diagnostics);
  }
  Append(diagnostics, CheckFoldedChildren(table, catalog));
  if (server_version >= 18)
    CheckGeneratedColumns(table, schema, catalog, subscription, diagnostics);
  if (subscription.publication) {
    CheckAdministratorsPublication(table, schema, catalog, diagnostics);
  } else {
    CheckOwnership(table, schema, diagnostics);
  }
  return diagnostics;
}

}  // namespace tailrace::postgres
