#include "engine/reconcile/former_names.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

namespace tailrace {
namespace {

// Returns the stored name of each renamed column by its current name. `current` has all of the
// source's columns, including the excluded ones.
std::map<std::string, std::string> FindRenamedColumns(const TableState& stored,
                                                      const TableSchema& current, ChangeLog& log,
                                                      const std::optional<Position>& position) {
  const TableSchema& previous = *stored.schema;
  std::map<std::string, int> missing_ids = previous.excluded_column_ids;
  for (const Column& column : previous.columns) missing_ids[column.name] = column.id;
  std::erase_if(missing_ids, [&](const auto& entry) { return current.HasColumn(entry.first); });
  if (missing_ids.empty()) return {};
  std::map<std::string, std::string> origins;
  if (position && stored.phase == TablePhase::kStreaming) {
    const SchemaEvolution evolution = log.TraceSchemaChanges(stored, current, position);
    origins = evolution.previous_column_names;
    std::erase_if(origins, [&](const auto& entry) { return !missing_ids.contains(entry.second); });
    if (evolution.reload_reason.empty()) return origins;
  }
  // In MySQL the id is the column's position, which a plain rename keeps.
  for (const auto& [name, id] : missing_ids) {
    const auto column = std::ranges::find(current.columns, id, &Column::id);
    if (column != current.columns.end() && !previous.HasColumn(column->name) &&
        !previous.excluded_column_ids.contains(column->name))
      origins.try_emplace(column->name, name);
  }
  return origins;
}

void ExcludeFormerColumnNames(TableState& table, const TableSchema& current) {
  ColumnFilter filter = table.schema->filter;
  for (const auto& [name, former_names] : table.former_column_names) {
    if (!current.HasColumn(name) || !table.schema->filter.Excludes(name)) continue;
    for (const std::string& former_name : former_names) {
      if (!table.schema->HasColumn(former_name) && !filter.Excludes(former_name))
        filter.excluded.push_back(former_name);
    }
  }
  table.schema = CopyAndModify(*table.schema, [&](TableSchema& schema) { schema.filter = filter; });
}

}  // namespace

void TrackFormerNames(std::span<ReconcileEntry> candidates, std::span<const SourceTable> catalog,
                      ChangeLog& log, const std::optional<Position>& position) {
  std::set<TableName> targets;
  for (const ReconcileEntry& entry : candidates) targets.insert(entry.table.target);
  std::map<std::string, const TableSchema*> schemas_by_id;
  for (const SourceTable& table : catalog) schemas_by_id[table.schema.id] = &table.schema;
  for (ReconcileEntry& entry : candidates) {
    TableState& table = entry.table;
    if (entry.stored == nullptr || entry.dropped || !table.suspension_reason.empty()) continue;
    const TableState& stored = *entry.stored;
    table.former_targets = stored.former_targets;
    table.former_targets.insert(stored.target);
    std::erase_if(table.former_targets,
                  [&](const TableName& name) { return targets.contains(name); });

    const TableSchema& current = *schemas_by_id.at(table.schema->id);
    table.former_column_names = stored.former_column_names;
    for (const auto& [name, old_name] : FindRenamedColumns(stored, current, log, position)) {
      std::set<std::string>& former_names = table.former_column_names[name];
      if (auto older = table.former_column_names.extract(old_name))
        former_names.merge(older.mapped());
      former_names.insert(old_name);
    }
    if (!table.former_column_names.empty()) ExcludeFormerColumnNames(table, current);
  }
}

}  // namespace tailrace
