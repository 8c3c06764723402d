#include "engine/reconcile/catalog_change_check.h"

#include <algorithm>
#include <map>

#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/generated_columns.h"
#include "engine/reconcile/table_selector.h"

namespace tailrace {

CatalogChange FindCatalogChange(const PipelinePlan& pipeline_plan, const ActiveLoads& active_loads,
                                const TableSelection& selection,
                                std::span<const SourceTable> catalog,
                                PipelineConnections connections) {
  TableSelection updated = selection;
  if (!UpdateAliases(updated, catalog, pipeline_plan.tables).empty() ||
      !std::ranges::includes(updated.aliases, selection.aliases))
    return CatalogChange::kOther;
  bool has_new_tables = updated.aliases != selection.aliases;
  std::map<std::string, const TableState*> unseen;
  for (const TableState& table : pipeline_plan.tables) unseen[table.schema->id] = &table;
  const TableSelector selector(updated, catalog, connections.source.info(),
                               connections.target.info());
  for (const SelectedTable& selected : selector.SelectTablesToStream()) {
    const auto previous = unseen.find(selected.schema->id);
    const SchemaPtr schema =
        previous != unseen.end()
            ? RepeatGeneratedColumnAssignment(selected.schema, *previous->second->schema)
            : selected.schema;
    const TableSchema& current = *schema;
    if (const auto suspended = pipeline_plan.suspended.find(current.id);
        suspended != pipeline_plan.suspended.end()) {
      if (suspended->second.is_source_error && connections.log.CheckTable(current).empty() &&
          !connections.log.IsLocked(current))
        return CatalogChange::kOther;
      unseen.erase(current.id);
      continue;
    }
    if (previous == unseen.end()) {
      has_new_tables = true;
      continue;
    }
    const TableState& known = *previous->second;
    unseen.erase(previous);
    if (known.dropped || !DescribeSchemaChanges(*known.schema, current).empty() ||
        !connections.log.CheckTable(current).empty() ||
        (current.has_row_security && !known.schema->has_row_security))
      return CatalogChange::kOther;
    const LogContinuity::Status verdict = connections.log.CheckContinuity(*known.schema).status;
    if (verdict > (active_loads.contains(current.id)
                       ? LogContinuity::Status::kCompleteButReorganized
                       : LogContinuity::Status::kComplete))
      return CatalogChange::kOther;
  }
  // The remaining tables are no longer selected, or no longer exist.
  const auto is_newly_absent = [](const auto& table) { return !table.second->dropped; };
  if (std::ranges::any_of(unseen, is_newly_absent)) return CatalogChange::kOther;
  return has_new_tables ? CatalogChange::kNewTables : CatalogChange::kNone;
}

}  // namespace tailrace
