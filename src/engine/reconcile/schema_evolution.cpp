#include "engine/reconcile/schema_evolution.h"

#include <fmt/format.h>

#include <algorithm>

namespace tailrace {
namespace {

// Returns null for an added column.
const Column* FindPreviousColumn(const Column& column, const TableSchema& before,
                                 const SchemaEvolution& evolution) {
  const auto origin = evolution.previous_column_names.find(column.name);
  if (origin == evolution.previous_column_names.end()) return nullptr;
  const size_t index = before.GetColumnIndex(origin->second);
  return index < before.columns.size() ? &before.columns[index] : nullptr;
}

}  // namespace

std::string FindReloadReason(const TableSchema& before, const TableSchema& after,
                             const SchemaEvolution& evolution) {
  for (const auto key : {&TableSchema::key, &TableSchema::primary_key}) {
    std::vector<std::string> names;
    for (const size_t index : after.*key) {
      const Column* origin = FindPreviousColumn(after.columns[index], before, evolution);
      names.push_back(origin != nullptr ? origin->name : "");
    }
    if (names != before.GetColumnNames(before.*key)) return "the key changed";
  }
  const auto has_same_expression = [](const Column& left, const Column& right) {
    return left.name == right.name && left.type == right.type &&
           left.expression == right.expression;
  };
  if (!std::ranges::equal(before.computed, after.computed, has_same_expression))
    return "the generated columns changed";

  const SchemaHistory history = BuildSchemaHistory(before, after, evolution);
  std::map<std::string, std::string> column_by_name;
  for (const std::string& name : history.dropped) column_by_name[name] = "";
  for (const Column& column : after.columns) {
    const Column* old = FindPreviousColumn(column, before, evolution);
    if (old != nullptr ? !HaveSameSourceExpression(*old, column)
                       : column.source_expression != nullptr)
      return fmt::format("generated column {} is new, or is computed differently", column.name);
    if (old != nullptr &&
        (old->type.kind != column.type.kind || old->codec != column.codec ||
         GetTypeCompatibility(old->type, column.type) != TypeCompatibility::kAssignable))
      return fmt::format("the values of column {} have been converted", column.name);
    for (const Column& version : history.GetColumnVersions(column)) {
      // The change log identifies columns only by name.
      if (column_by_name.try_emplace(version.name, column.name).first->second != column.name ||
          (old == nullptr && before.excluded_column_ids.contains(version.name)))
        return fmt::format("two columns have had the name {}", version.name);
    }
  }
  return {};
}

SchemaHistory BuildSchemaHistory(const TableSchema& before, const TableSchema& after,
                                 const SchemaEvolution& evolution) {
  SchemaHistory history{.until = evolution.until,
                        .names = before.history.names,
                        .dropped = before.history.dropped,
                        .backfill_values = evolution.backfill_values};
  if (before.name != after.name) history.names.push_back(before.name);
  history.names.append_range(evolution.names);
  for (const Column& old : before.columns) {
    const auto successor = std::ranges::find(after.columns, &old, [&](const Column& c) {
      return FindPreviousColumn(c, before, evolution);
    });
    std::vector<Column> versions = before.history.GetColumnVersions(old);
    if (successor == after.columns.end()) {
      for (const Column& version : versions) history.dropped.push_back(version.name);
      continue;
    }
    if (const std::optional<std::string>* backfill_value =
            before.history.FindBackfillValue(old.name))
      history.backfill_values.emplace_back(successor->name, *backfill_value);
    std::erase_if(versions, [&](const Column& version) {
      return version.name == successor->name && version.encoding == successor->encoding &&
             version.type.native == successor->type.native;
    });
    if (!versions.empty()) history.column_versions[successor->name] = std::move(versions);
  }
  return history;
}

std::string FindExposedColumn(const TableSchema& before, const TableSchema& after,
                              const SchemaEvolution& evolution) {
  for (const auto& [name, origin] : evolution.previous_column_names) {
    if (before.excluded_column_ids.contains(origin)) return origin;
  }
  const auto is_unexplained = [&](const Column& column) {
    return !before.HasColumn(column.name) && !evolution.previous_column_names.contains(column.name);
  };
  if (evolution.reload_reason.empty() || std::ranges::none_of(after.columns, is_unexplained))
    return {};
  for (const auto& [name, id] : before.excluded_column_ids) {
    if (!after.excluded_column_ids.contains(name)) return name;
  }
  return {};
}

SchemaChange AdaptForReload(SchemaChange schema_change, const TableSchema& after) {
  const TableSchema& before = *schema_change.before;
  std::erase_if(schema_change.previous_column_names, [&](const auto& pair) {
    return !before.HasColumn(pair.second) || after.HasColumn(pair.second);
  });
  for (const Column& column : after.columns) {
    if (before.HasColumn(column.name))
      schema_change.previous_column_names[column.name] = column.name;
  }
  schema_change.backfill_values.clear();
  schema_change.reloads = true;
  return schema_change;
}

}  // namespace tailrace
