#include "engine/reconcile/target_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/reconciler.h"
#include "engine/reconcile/target_planner.h"

namespace tailrace {
namespace {

// The entries that share a target table.
using SharedTargetGroup = std::vector<ReconcileEntry*>;
using Warnings = std::vector<std::string>;

bool CanShareTarget(const TableSchema& left, const TableSchema& right) {
  return HaveSameLayout(left, right) && left.replication_options == right.replication_options &&
         std::ranges::equal(left.columns, right.columns, {}, &Column::nullable, &Column::nullable);
}

std::vector<SharedTargetGroup> InspectTargetGroups(std::span<ReconcileEntry> entries,
                                                   const SyncOptions& options, Target& target) {
  const auto get_target_name = [](const ReconcileEntry& entry) { return entry.table.target; };
  std::vector<SharedTargetGroup> groups;
  std::vector<InspectionRequest> requests;
  for (auto& [name, group] : GroupByTarget(entries, target.info(), get_target_name)) {
    // A new table is compared with the tables that already use the target.
    std::ranges::stable_partition(group, &ReconcileEntry::stored);
    groups.push_back(group);
    ReconcileEntry& first = *group[0];
    if (first.active_load != nullptr) {
      // The load may have modified the target table, and may hold a lock on it.
      first.inspection = *first.active_load;
      continue;
    }
    requests.push_back({MakeTableMapping(first.table, options), first.inspection});
    if (first.schema_change)
      requests.back().mapping.schema_change = std::make_shared<SchemaChange>(*first.schema_change);
  }
  InspectTargets(target, requests);
  for (const SharedTargetGroup& group : groups) {
    for (ReconcileEntry* entry : std::span(group).subspan(1))
      entry->inspection = group[0]->inspection;
  }
  return groups;
}

// Returns whether the target table can be re-created without losing anything visible to readers.
bool IsReplaceable(const ReconcileEntry& entry) {
  const TargetTableInspection& inspection = entry.inspection;
  return entry.table.created && inspection.exists && !inspection.has_dependent_objects &&
         !inspection.has_target_only_columns &&
         !entry.table.schema->replication_options.soft_deletes;
}

void ReloadUnalterableTables(std::span<ReconcileEntry> entries) {
  for (ReconcileEntry& entry : entries) {
    if (entry.is_loading() || entry.inspection.alter_errors.empty() || !IsReplaceable(entry) ||
        entry.stored->target != entry.table.target)
      continue;
    entry.ScheduleReload(entry.inspection.alter_errors[0].message);
    // Without a schema change, the cause is the stored rows, which the reload replaces.
    if (!entry.schema_change) entry.inspection.alter_errors.clear();
  }
}

// Enforced foreign keys hold only between tables loaded from one snapshot, and only such tables can
// propagate a cascade.
void ReloadRelatedTables(std::span<ReconcileEntry> entries) {
  std::vector<const ReconcileEntry*> loading;
  for (const ReconcileEntry& entry : entries) {
    if (entry.will_load() && (entry.group() != 0 || entry.cascade_chain != 0))
      loading.push_back(&entry);
  }
  for (size_t next = 0; next < loading.size(); ++next) {
    const ReconcileEntry& cause = *loading[next];
    for (ReconcileEntry& entry : entries) {
      const bool linked = cause.group() != 0 && entry.group() == cause.group();
      if (!linked && (cause.cascade_chain == 0 || entry.cascade_chain != cause.cascade_chain))
        continue;
      if (entry.is_loading() || entry.dropped || !entry.table.suspension_reason.empty()) continue;
      entry.ScheduleReload(
          fmt::format("the {}'s foreign keys link the table to {}, which is to be loaded",
                      linked ? "target" : "source", cause.name().ToString()));
      loading.push_back(&entry);
    }
  }
}

void CheckCascades(std::span<ReconcileEntry> entries) {
  const auto clears = [](const ReconcileEntry& entry) {
    return entry.will_load() && entry.table.load_mode >= LoadMode::kReplace;
  };
  std::set<TableName> cleared;
  for (const ReconcileEntry& entry : entries) {
    if (clears(entry) || (entry.inspection.exists && !entry.inspection.has_rows))
      cleared.insert(entry.table.target);
  }
  for (ReconcileEntry& entry : entries) {
    const std::optional<TablePlan>& plan = entry.inspection.plan;
    if (!clears(entry) || !entry.inspection.has_rows || !plan) continue;
    for (const TableName& other : plan->foreign_key_group.delete_cascade_tables) {
      if (cleared.contains(other)) continue;
      entry.AddError(
          fmt::format("clearing the target table would also change {}, through a foreign key that "
                      "this user may not disable",
                      other.ToString()),
          "clear the table yourself, or connect as a user who may disable foreign key checks");
    }
  }
}

void CheckSharedTarget(const SharedTargetGroup& group) {
  const ReconcileEntry& first = *group[0];
  for (ReconcileEntry* entry : std::span(group).subspan(1)) {
    const TableName& target = entry->table.target;
    if (target != first.table.target) {
      entry->diagnostics.push_back(DescribeNameCollision(target, first.table.target));
    } else if (!CanShareTarget(*entry->table.schema, *first.table.schema)) {
      entry->AddError(
          fmt::format("the table would share {} with {}, whose columns, key or options differ",
                      target.ToString(), first.name().ToString()),
          "map one of them to another table with --table FROM=TO or --schema");
    }
  }
}

// An automatic reload must not replace data that did not come from the source.
void CheckAutomaticReload(ReconcileEntry& entry, Warnings& warnings) {
  if (entry.reload_reason.empty()) return;
  if (KeepsRows(entry.stored->load_mode) || entry.inspection.has_target_only_columns) {
    entry.AddError(entry.reload_reason,
                   MakeReloadHint(entry.name()) + ", losing what only the target has",
                   ErrorCode::kReloadNeeded);
  } else {
    warnings.push_back(
        fmt::format("{}: {}; reloading it", entry.name().ToString(), entry.reload_reason));
  }
}

// Only the first of the tables that share a target clears it, and only if all of them are being
// loaded.
void ResolveLoadMode(const SharedTargetGroup& group, const TargetInfo& target) {
  const TargetTableInspection& inspection = group[0]->inspection;
  const bool in_use = !std::ranges::all_of(group, &ReconcileEntry::is_loading);
  LoadMode clearing_mode = LoadMode::kAdd;
  for (ReconcileEntry* entry : group) {
    LoadMode& load_mode = entry->table.load_mode;
    if (!entry->is_loading() || !ClearsRows(load_mode)) continue;
    const TableState* stored = entry->stored;
    if (in_use && stored != nullptr &&
        (stored->phase == TablePhase::kStreaming || stored->load_mode != LoadMode::kAdd)) {
      entry->AddError(
          fmt::format("the table shares {} with other tables, so it cannot be reloaded alone",
                      entry->table.target.ToString()),
          "give --recopy for all of them", ErrorCode::kReloadNeeded);
    }
    const bool is_incompatible =
        (entry->recopy && inspection.rejects_nulls) ||
        (entry->schema_changed && (!inspection.matches_created_schema || entry->lost_columns));
    if (is_incompatible && entry->table.created && load_mode != LoadMode::kSoftDelete &&
        (entry->recopy || !entry->schema_change))
      load_mode = LoadMode::kRebuild;
    // A new table is loaded in several transactions, so it does not block other writers.
    if (IsReplaceable(*entry) &&
        (entry->schema_changed || (inspection.matches_created_schema &&
                                   (target.single_writer || !target.transactional_ddl))))
      load_mode = LoadMode::kRebuild;
    clearing_mode = std::max(clearing_mode, std::exchange(load_mode, LoadMode::kAdd));
  }
  if (in_use) return;
  const auto first_loader = std::ranges::find(group, LoadMode::kAdd,
                                              [](ReconcileEntry* e) { return e->table.load_mode; });
  if (first_loader == group.end()) return;
  TableState& table = (*first_loader)->table;
  table.load_mode = clearing_mode;
  if (clearing_mode == LoadMode::kAdd && inspection.has_rows && !table.load_progress.in_place &&
      inspection.owner.empty())
    (*first_loader)->diagnostics.push_back(DescribeNonEmptyTarget(table.target));
}

void CheckTarget(ReconcileEntry& entry, Warnings& warnings) {
  const bool has_other_owner = !entry.inspection.owner.empty();
  if (entry.dropped && !entry.inspection.exists && !has_other_owner) {
    // Dropped in both databases, so its state is removed.
    entry.table.phase = TablePhase::kLoading;
    return;
  }
  TargetPolicy policy{.alters = entry.schema_change.has_value(),
                      .rebuilds = entry.is_loading() && entry.table.load_mode == LoadMode::kRebuild,
                      .requires_matching_schema =
                          entry.is_loading() || entry.schema_change || !entry.schema_changed};
  if (!entry.is_loading() && entry.diagnostics.empty())
    policy.missing_table_hint = MakeReloadHint(entry.name());
  const TargetTablePlan plan = PlanTargetTable(entry.table.target, entry.inspection, policy);
  Append(entry.diagnostics, plan.diagnostics);
  if (entry.diagnostics.empty()) {
    if (!plan.warning.empty()) warnings.push_back(plan.warning);
  } else if (entry.recopy && entry.table.load_mode == LoadMode::kSoftDelete && !has_other_owner) {
    entry.diagnostics.push_back(DescribeSoftDeleteLoss(entry.name(), entry.table.target));
  }
}

}  // namespace

Warnings CheckTargets(std::span<ReconcileEntry> entries, const SyncOptions& options, Target& target,
                      bool selection_unchanged) {
  Warnings warnings;
  const std::vector<SharedTargetGroup> groups = InspectTargetGroups(entries, options, target);
  ReloadUnalterableTables(entries);
  ReloadRelatedTables(entries);
  for (const SharedTargetGroup& group : groups) {
    if (!group[0]->table.suspension_reason.empty()) continue;
    CheckSharedTarget(group);
    for (ReconcileEntry* entry : group) CheckAutomaticReload(*entry, warnings);
    ResolveLoadMode(group, target.info());
    CheckTarget(*group[0], warnings);
    // If the first entry has errors, the shared target table is unusable for the others too.
    for (ReconcileEntry* entry : group) {
      if (entry->diagnostics.empty() && !entry->stored && selection_unchanged)
        entry->diagnostics = group[0]->diagnostics;
    }
  }
  CheckCascades(entries);
  return warnings;
}

}  // namespace tailrace
