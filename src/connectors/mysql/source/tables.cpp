#include "connectors/mysql/source/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/strings.h"
#include "connectors/mysql/charsets.h"
#include "connectors/mysql/codecs.h"
#include "connectors/mysql/source/evaluator.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

using Action = CascadeRule::Action;

// Adds the indexes of the columns that `column` depends on, directly or through generated columns.
void CollectInputIndexes(const Relation& relation, const Attribute& column,
                         std::set<size_t>& indexes) {
  for (const std::string& name : column.inputs) {
    const Attribute* input = relation.FindColumn(name);
    if (input != nullptr && indexes.insert(input - relation.columns.data()).second)
      CollectInputIndexes(relation, *input, indexes);
  }
}

// A generated column is replicated like any other, because the binlog has its values.
void AddSourceColumn(const Relation& relation, const Attribute& attribute, TableSchema& schema,
                     Connection& connection) {
  Column column{.id = static_cast<int>(schema.columns.size()) + 1,
                .name = attribute.name,
                .type = attribute.type,
                .nullable = attribute.nullable,
                .identity = attribute.auto_increment ? IdentityGeneration::kByDefault
                                                     : IdentityGeneration::kNone,
                .generated = attribute.generated};
  std::set<size_t> input_indexes;
  CollectInputIndexes(relation, attribute, input_indexes);
  for (const size_t index : input_indexes)
    column.computed_from.push_back(static_cast<int>(index) + 1);
  const ParsedColumnType native(attribute.type.native);
  if (const CharsetCodec* codec =
          native.HasLabels() ? nullptr : GetCharsetCodec(connection, native.charset)) {
    column.encoding = native.charset;
    column.raw_codec = &GetPassthroughCodec();
    if (!codec->IsAlwaysConvertible()) schema.replication_options.allows_invalid_utf8 = true;
  }
  if (native.charset == "binary") schema.replication_options.allows_invalid_utf8 = true;
  column.codec = &SelectColumnCodec(connection, column);
  schema.columns.push_back(std::move(column));
}

// Among the unique keys, prefers the one by which the binlog identifies rows.
void ChooseKeys(const Relation& relation, TableSchema& schema) {
  for (const Index& index : relation.indexes) {
    const bool primary = index.name == "PRIMARY";
    if (!index.unique || (!index.supports_key_lookup && !primary)) continue;
    std::vector<size_t> key;
    int64_t identity_part_count = 0;
    for (const std::string& name : index.columns) {
      const Attribute* column = relation.FindColumn(name);
      if (column == nullptr || column->nullable || (column->generated && !primary)) break;
      key.push_back(column - relation.columns.data());
      if (column->in_row_identity) ++identity_part_count;
    }
    if (key.size() < index.columns.size()) continue;
    if (primary) schema.primary_key = key;
    const auto identity_column_count =
        std::ranges::count(relation.columns, true, &Attribute::in_row_identity);
    if (schema.key.empty() ||
        (std::ssize(key) == identity_column_count && std::ssize(key) == identity_part_count))
      schema.key = key;
  }
  if (!schema.primary_key.empty()) schema.key = schema.primary_key;
}

void RecordUnreplicatedObjects(const Relation& relation, TableSchema& schema) {
  const auto note = [&](const char* noun, int64_t count) {
    if (count > 0) schema.unreplicated_objects.push_back(fmt::format("{} ({})", noun, count));
  };
  note("indexes", std::ssize(relation.indexes) - (schema.key.empty() ? 0 : 1));
  note("foreign keys", std::ssize(relation.references));
  note("triggers", relation.triggers);
  note("defaults and generation expressions",
       std::ranges::count_if(relation.columns, [](const Attribute& column) {
         return column.has_default || column.generated;
       }));
  if (!relation.row_end.empty()) schema.unreplicated_objects.emplace_back("its history");
}

}  // namespace

SourceTable MakeSourceTable(const Relation& relation, Connection& connection) {
  SourceTable source_table{.schema = {.id = Quote(relation.name),
                                      .name = relation.name,
                                      .estimated_rows = relation.estimated_rows},
                           .selected_by_default = !relation.is_view};
  TableSchema& schema = source_table.schema;
  for (const Attribute& attribute : relation.columns)
    AddSourceColumn(relation, attribute, schema, connection);
  schema.has_hidden_columns = relation.has_hidden_columns;
  ChooseKeys(relation, schema);
  RecordUnreplicatedObjects(relation, schema);
  for (const ForeignKeyInfo& reference : relation.references)
    source_table.foreign_keys.push_back(reference.key);
  return source_table;
}

void AddCascades(const Relation& relation, const Catalog& catalog, TableSchema& schema) {
  for (const auto& [key, on_delete, on_update] : relation.references) {
    if (on_delete == Action::kNone && on_update == Action::kNone) continue;
    CascadeRule rule{.parent = key.parent, .on_delete = on_delete, .on_update = on_update};
    const auto parent = catalog.find(key.parent);
    for (size_t part = 0; part < key.columns.size(); ++part) {
      // A foreign key may name its columns in a different case than their tables do.
      const Attribute* referencing = relation.FindColumn(key.columns[part]);
      const Attribute* referenced =
          parent != catalog.end() ? parent->second.FindColumn(key.parent_columns[part]) : nullptr;
      const ParsedColumnType native(referencing != nullptr ? referencing->type.native : "");
      rule.column_pairs.push_back(
          {.column = referencing != nullptr ? referencing->name : key.columns[part],
           .parent_column = referenced != nullptr ? referenced->name : key.parent_columns[part],
           .ignores_case = native.HasInexactCollation() && native.collation.ends_with("_ci"),
           .ignores_padding = native.HasInexactCollation() &&
                              !native.collation.contains("_nopad_") &&
                              !native.collation.contains("_0900_"),
           .comparable_values = native.GetComparableValues()});
    }
    schema.cascades.push_back(std::move(rule));
  }
}

void AddSourceExpressions(const Relation& relation, bool minimal, TableSchema& schema) {
  std::set<std::string> updated_by_cascades;
  for (const CascadeRule& rule : schema.cascades) {
    if (rule.on_update == Action::kNone && rule.on_delete != Action::kSetNull) continue;
    for (const CascadeRule::ColumnPair& part : rule.column_pairs)
      updated_by_cascades.insert(part.column);
  }
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const Attribute& column = relation.columns[index];
    std::set<size_t> input_indexes;
    CollectInputIndexes(relation, column, input_indexes);
    SourceExpression expression{.is_logged = !minimal || !column.unlogged};
    std::vector<const Attribute*> intermediates;
    bool depends_on_cascade = false;
    for (const size_t input_index : input_indexes) {
      const Attribute& input = relation.columns[input_index];
      depends_on_cascade = depends_on_cascade || updated_by_cascades.contains(input.name);
      if (input.generated) {
        intermediates.push_back(&input);
      } else {
        expression.inputs.push_back(schema.columns[input_index]);
      }
    }
    if (expression.is_logged && !depends_on_cascade) continue;
    if (!expression.is_logged) expression.sql = BuildEvaluationStatement(column, intermediates);
    schema.columns[index].source_expression =
        std::make_shared<SourceExpression>(std::move(expression));
  }
}

Diagnostics CheckCascades(const TableSchema& schema, const Catalog& catalog) {
  Diagnostics diagnostics;
  // The server hides foreign keys together with their indexes, so their absence cannot be verified
  // for any table.
  const auto check_definition = [&](const Relation& relation) {
    if (!relation.has_hidden_definition || !relation.transactional) return;
    diagnostics.push_back(
        {.message = fmt::format("this user has only column privileges on {}, so it "
                                "cannot see whether foreign keys cascade into it",
                                relation.name.ToString()),
         .hint = fmt::format("GRANT REFERENCES ON {} to it", Quote(relation.name)),
         .code = ErrorCode::kMissingPrivilege});
  };
  check_definition(catalog.at(schema.name));
  if (!diagnostics.empty()) return diagnostics;
  for (const CascadeRule& rule : schema.cascades) {
    const auto parent = catalog.find(rule.parent);
    if (parent != catalog.end()) check_definition(parent->second);
    for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
      const Attribute* referenced =
          parent != catalog.end() ? parent->second.FindColumn(part.parent_column) : nullptr;
      if (referenced == nullptr) {
        diagnostics.push_back(
            {.message =
                 fmt::format("the table receives cascades from {}, which this user cannot see",
                             rule.parent.ToString()),
             .hint = fmt::format("GRANT SELECT ON {} to this user", Quote(rule.parent)),
             .code = ErrorCode::kMissingPrivilege});
        break;
      }
      const Attribute* referencing = catalog.at(schema.name).FindColumn(part.column);
      if (referencing == nullptr) {
        throw Error(ErrorKind::kTransient, {.message = "the table is being altered",
                                            .location = {.table = schema.name.ToString()}});
      }
      const ParsedColumnType parent_type(referenced->type.native);
      const ParsedColumnType child_type(referencing->type.native);
      if (child_type.labels == parent_type.labels &&
          (child_type.name == parent_type.name || rule.on_update != Action::kCascade))
        continue;
      diagnostics.push_back(
          {.message =
               fmt::format("the cascades of the foreign key to {} cannot be replayed, as the "
                           "two columns differ in type",
                           rule.parent.ToString()),
           .location = {.column = part.column},
           .hint = "give both columns the same type, or exclude the table with --exclude"});
    }
  }
  return diagnostics;
}

std::string MakeStorageFingerprint(const Relation& relation, const TableSchema& schema) {
  std::vector<std::string> entries;
  for (const CascadeRule& rule : schema.cascades) {
    std::string& entry = entries.emplace_back(fmt::format("{} {} {}", Quote(rule.parent),
                                                          static_cast<int>(rule.on_delete),
                                                          static_cast<int>(rule.on_update)));
    for (const CascadeRule::ColumnPair& part : rule.column_pairs)
      entry += fmt::format(" {}={}", Quote(part.column), Quote(part.parent_column));
  }
  std::ranges::sort(entries);
  return relation.row_end + Join(entries);
}

bool ReadDefault(Connection& connection, const TableName& table, const Column& column,
                 std::optional<std::string>& cell) {
  const std::string value =
      FormatSelectItem(column, fmt::format("DEFAULT(t.{})", Quote(column.name)));
  sql::TextRows found;
  CatchServerError([&] {
    found = connection.Query(
        fmt::format("SELECT {0}, {0} IS NULL FROM {1} AS t LIMIT 1", value, Quote(table)));
  });
  if (found.empty()) return false;
  const bool is_null = found[0][1] == "1" || (column.zero_is_null && IsZeroDate(found[0][0]));
  cell = is_null ? std::nullopt : std::optional(found[0][0]);
  return true;
}

Diagnostics CheckSelectPrivileges(const Relation& relation, const TableSchema& schema) {
  const auto may_read = [&](const Column& column) {
    const Attribute* attribute = relation.FindColumn(column.name);
    return attribute != nullptr && attribute->privileges.starts_with("select");
  };
  if (std::ranges::all_of(schema.columns, may_read)) return {};
  return {{.message = "this user may not read the table",
           .hint = fmt::format("GRANT SELECT ON {} to this user", Quote(relation.name)),
           .code = ErrorCode::kMissingPrivilege}};
}

}  // namespace tailrace::mysql
