#include "engine/reconcile/reconciler.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/cascade_checks.h"
#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/former_names.h"
#include "engine/reconcile/generated_columns.h"
#include "engine/reconcile/origin_tracker.h"
#include "engine/reconcile/table_selector.h"
#include "engine/reconcile/table_transition.h"
#include "engine/reconcile/target_checks.h"
#include "engine/reconcile/target_names.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

std::string DescribeAction(const ReconcileEntry& entry) {
  if (!entry.is_loading())
    return entry.schema_change ? "alter the target table, and stream changes" : "stream changes";
  if (!entry.table.load_progress.resume_token.empty()) return "resume the initial load";
  if (entry.table.load_mode == LoadMode::kNone) return "stream changes, without an initial load";
  if (!entry.inspection.exists || entry.table.load_mode == LoadMode::kRebuild)
    return "load into a new table";
  if (entry.table.load_mode == LoadMode::kAdd) return "load into the existing table";
  if (ClearsRows(entry.table.load_mode)) return "load into the existing table, replacing its rows";
  return fmt::format("load into the existing table, in mode {}", GetName(entry.table.load_mode));
}

bool HasSameSelection(TableSelection selection, const TableSelection& stored) {
  selection.aliases = stored.aliases;
  return selection == stored;
}

void MarkUnenforcedKeys(std::span<TableState> tables) {
  std::map<TableName, int> source_counts;
  for (const TableState& table : tables) ++source_counts[table.target];
  for (TableState& table : tables) {
    if (table.schema->has_unenforced_key() ||
        (!table.schema->key.empty() && source_counts[table.target] > 1))
      table.rejects_duplicate_keys = true;
  }
}

class Reconciler {
 public:
  Reconciler(const PipelineState& stored, const TableSelection& selection,
             const SyncOptions& options, std::span<const SourceTable> catalog,
             PipelineConnections connections, const TableErrors& table_errors,
             const ActiveLoads& active_loads)
      : stored_(stored),
        table_errors_(table_errors),
        active_loads_(active_loads),
        options_(options),
        catalog_(catalog),
        connections_(connections),
        selector_(selection, catalog, connections.source.info(), connections.target.info()),
        selection_(selection),
        transition_context_{stored, selection, options, connections},
        selection_unchanged_(stored.checkpoint.position &&
                             HasSameSelection(selection, stored.definition.selection)) {}

  PipelinePlan Run() && {
    for (SelectedTable& selected : SelectTables()) {
      AssignGeneratedColumns(selected, FindStored(*selected.schema), connections_.target,
                             /*can_inspect=*/!active_loads_.contains(selected.schema->id));
      entries_.push_back(ReconcileSelectedTable(selected));
    }
    for (const TableState& table : stored_.tables) {
      if (!std::ranges::contains(entries_, &table, &ReconcileEntry::stored))
        ReconcileAbsentTable(table);
    }
    for (ReconcileEntry& entry : entries_) CheckExcludedColumnNames(entry);
    if (connections_.target.info().append_only)
      TrackFormerNames(entries_, catalog_, connections_.log, stored_.checkpoint.position);
    const OriginTracker origins(stored_, connections_);
    for (ReconcileEntry& entry : entries_) origins.CheckTable(entry, options_);
    CheckPatterns();
    CheckCascadeChains(entries_, catalog_);
    pipeline_plan_.warnings.append_range(
        CheckTargets(entries_, options_, connections_.target, selection_unchanged_));
    for (ReconcileEntry& entry : entries_) {
      if (entry.will_load() && !entry.dropped && entry.active_load == nullptr)
        Append(entry.diagnostics, connections_.log.CheckLoad(*entry.table.schema));
    }
    if (options_.on_error != OnError::kStop) FlagTablesThatStaySuspended();
    for (ReconcileEntry& entry : entries_) AddToPlan(entry);
    std::ranges::sort(pipeline_plan_.tables, {},
                      [](const TableState& table) { return table.schema->name; });
    origins.CompletePlan(pipeline_plan_);
    MarkUnenforcedKeys(pipeline_plan_.tables);
    return std::move(pipeline_plan_);
  }

 private:
  [[nodiscard]] const TableState* FindStored(const TableSchema& schema) const {
    if (const TableState* same = FindTableByName(stored_.tables, schema.name)) return same;
    for (const TableState& table : stored_.tables) {
      // Another table that now has this table's name also takes over its target table.
      if (!selected_names_.contains(table.schema->name) && IsSameSourceTable(table, schema))
        return &table;
    }
    return nullptr;
  }

  [[nodiscard]] bool IsSameSourceTable(const TableState& table, const TableSchema& current) const {
    const auto& position = stored_.checkpoint.position;
    return table.schema->id == current.id ||
           (position && table.phase == TablePhase::kStreaming &&
            connections_.log.GetCurrentName(table, *position) == current.name);
  }

  // Returns the selected tables, with their target names resolved.
  std::vector<SelectedTable> SelectTables() {
    std::vector<SelectedTable> selected = selector_.SelectTablesToStream();
    std::vector<TargetNameRequest> requests;
    for (SelectedTable& table : selected) {
      const TableName& name = table.schema->name;
      selected_names_.insert(name);
      requests.push_back({table.target, table.diagnostics, FindTableByName(stored_.tables, name)});
    }
    std::set<TableName> reserved;
    for (const TableState& table : stored_.tables) {
      if (!selected_names_.contains(table.schema->name)) reserved.insert(table.target);
    }
    ResolveTargetNames(requests, connections_.target, std::move(reserved));
    return selected;
  }

  // Returns a column of `table` that is excluded from the replicated table `origin`. As --columns
  // omits common names too, under that option `table` must have all of `origin`'s columns.
  [[nodiscard]] std::optional<std::string> FindExcludedColumn(const TableSchema& table,
                                                              const TableSchema& origin) const {
    for (const auto& [column, id] : origin.excluded_column_ids) {
      if (table.HasColumn(column)) return column;
    }
    if (GetListedColumns(selection_, origin).empty()) return std::nullopt;
    const SourceTable* unfiltered = FindSourceTable(catalog_, origin.id);
    if (unfiltered == nullptr) return std::nullopt;
    std::optional<std::string> omitted;
    for (const Column& column : unfiltered->schema.columns) {
      if (!table.HasColumn(column.name)) return std::nullopt;
      if (!origin.HasColumn(column.name)) omitted = column.name;
    }
    return omitted;
  }

  // A table that appears later may be a copy of one with excluded columns.
  void CheckExcludedColumnNames(ReconcileEntry& entry) const {
    const TableSelector earlier(stored_.definition.selection, catalog_, connections_.source.info(),
                                connections_.target.info());
    const TableName& name = entry.name();
    if (entry.stored != nullptr || !UsesExclusions(selection_) || !earlier.IsSelected(name) ||
        (selector_.IsSelectedByName(name) && !earlier.IsSelectedByName(name)) ||
        HasColumnOption(selection_, name))
      return;
    for (const TableState& table : stored_.tables) {
      const std::optional<std::string> column =
          FindExcludedColumn(*entry.table.schema, *table.schema);
      if (!column) continue;
      const std::string assignment = name.ToString() + "=";
      return entry.AddError(
          fmt::format("the table is new, and has a column {}, which is excluded from {}", *column,
                      table.schema->name.ToString()),
          fmt::format("give --exclude-columns {}; or --exclude-columns {} to copy all its columns",
                      QuoteForShell(assignment + *column), QuoteForShell(assignment)),
          ErrorCode::kExclusionConflict);
    }
  }

  ReconcileEntry ReconcileSelectedTable(const SelectedTable& selected) {
    ReconcileEntry entry{.table = {.schema = selected.schema, .target = selected.target},
                         .stored = FindStored(*selected.schema),
                         .diagnostics = selected.diagnostics};
    entry.table.load_mode = GetTableOptionOr(options_.mode, entry.name(), LoadMode::kAdd);
    if (const auto active = active_loads_.find(selected.schema->id); active != active_loads_.end())
      entry.active_load = &active->second;
    if (entry.stored != nullptr && SuspendIfBlockingWrites(entry)) return entry;
    if (entry.stored != nullptr && !KeepSuspended(entry))
      PlanTransition(entry, transition_context_);
    if (!selected.diagnostics.empty()) return entry;
    if (entry.is_loading() && entry.table.load_mode == LoadMode::kAppend &&
        !selected.schema->key.empty()) {
      entry.AddError(
          "--mode append would assign new keys to the rows, so later changes would not match them",
          "choose another --mode, or use `tailrace copy`");
    }
    if (selected.schema->columns.empty()) {
      entry.AddError("the table has no column to copy",
                     "check --columns, or exclude the table with --exclude");
    } else {
      Diagnostics diagnostics = connections_.log.CheckTable(*selected.schema);
      // The other tables must not wait for this one.
      if (diagnostics.empty() && entry.stored == nullptr && selection_unchanged_ &&
          !options_.once && connections_.log.IsLocked(*selected.schema))
        diagnostics.push_back(
            {.message = "the table is locked, and will be loaded once the lock is released"});
      entry.has_source_errors = !diagnostics.empty();
      Append(entry.diagnostics, diagnostics);
    }
    if (connections_.source.info().instance == connections_.target.info().instance &&
        selected.target == entry.name())
      entry.diagnostics.push_back(DescribeSelfCopy());
    return entry;
  }

  // Suspends the table if the source's writes fail while it is published. Returns whether it did.
  bool SuspendIfBlockingWrites(ReconcileEntry& entry) {
    const SchemaPtr schema = entry.table.schema;
    if (entry.stored->schema->id != schema->id || !connections_.log.BlocksWrites(*schema))
      return false;
    Diagnostics diagnostics = connections_.log.CheckTable(*schema);
    if (diagnostics.empty()) return false;
    for (Diagnostic& diagnostic : diagnostics) diagnostic.location.table = schema->name.ToString();
    entry.table = *entry.stored;
    entry.table.suspension_reason = diagnostics[0].FormatReason();
    entry.diagnostics.clear();
    pipeline_plan_.suspended[schema->id] = {schema->name, diagnostics, /*is_source_error=*/true,
                                            entry.table.target};
    pipeline_plan_.to_unpublish.push_back(schema);
    return true;
  }

  // Keeps the table suspended if this run has suspended it. Returns whether it did.
  bool KeepSuspended(ReconcileEntry& entry) const {
    const auto failure = table_errors_.find(entry.name().ToString());
    if (failure == table_errors_.end()) return false;
    entry.table = *entry.stored;
    entry.table.suspension_reason = failure->second.FormatReason();
    return true;
  }

  void ReconcileAbsentTable(const TableState& table) {
    const TableName& name = table.schema->name;
    const SourceTable* current = FindSourceTable(catalog_, table.schema->id);
    const auto has_as_partition = [&](const SourceTable& other) {
      return std::ranges::contains(other.partitions, table.schema->id, &Partition::id);
    };
    const bool is_selected = table.phase == TablePhase::kStreaming && selector_.IsSelected(name) &&
                             !MatchesAny(options_.recopy, name) &&
                             std::ranges::none_of(catalog_, has_as_partition);
    if (is_selected && current == nullptr) {
      pipeline_plan_.warnings.push_back(fmt::format(
          "{} was dropped at the source; target table {} is kept{}", name.ToString(),
          table.target.ToString(),
          table.suspension_reason.empty() ? ""
                                          : ", but is missing the changes since its suspension"));
      entries_.push_back({.table = table, .stored = &table, .dropped = true});
      entries_.back().table.suspension_reason.clear();
      KeepSuspended(entries_.back());
    } else if (is_selected && current->schema.name != name &&
               !selector_.IsSelected(current->schema.name)) {
      pipeline_plan_.diagnostics.push_back(
          {.message = "the table was renamed to " + current->schema.name.ToString(),
           .location = {.table = name.ToString()},
           .hint = "rename it back, or specify the tables to replicate again with --table"});
    } else if (is_selected && current->schema.name != name && table.queue.empty() &&
               !StaysInUse(table.target)) {
      // The table has replaced another table. As for a dropped table, its target table is kept for
      // the next source table with the old name.
      pipeline_plan_.warnings.push_back(
          fmt::format("{} was renamed to {}; target table {} is kept", name.ToString(),
                      current->schema.name.ToString(), table.target.ToString()));
      entries_.push_back({.table = table, .stored = &table, .dropped = true});
      entries_.back().table.schema = CopyAndModify(*table.schema, [&](TableSchema& placeholder) {
        placeholder.id = "was " + name.ToString();
        placeholder.storage_fingerprint.clear();
      });
      entries_.back().table.suspension_reason.clear();
    } else if (!table.snapshot_position.empty() && StaysInUse(table.target)) {
      // If the table were selected again, its rows would be duplicated.
      pipeline_plan_.diagnostics.push_back(
          {.message = fmt::format("the table would no longer be replicated, but its rows cannot be "
                                  "distinguished from the others in {}",
                                  table.target.ToString()),
           .location = {.table = name.ToString()},
           .hint = "keep it, or add --recopy for the other tables mapped to that target"});
    } else {
      pipeline_plan_.warnings.push_back(
          fmt::format("{} is no longer replicated; target table {} is kept", name.ToString(),
                      table.target.ToString()));
    }
  }

  [[nodiscard]] bool StaysInUse(const TableName& target) const {
    return std::ranges::any_of(entries_, [&](const ReconcileEntry& entry) {
      return entry.table.target == target && !entry.is_loading();
    });
  }

  void CheckPatterns() {
    const auto check = [&](const char* option, const std::string& pattern) {
      const auto matches = [&](const TableState& table) {
        return Matches(pattern, table.schema->name);
      };
      if (pattern.empty() || std::ranges::any_of(stored_.tables, matches) ||
          std::ranges::any_of(entries_, matches, &ReconcileEntry::table))
        return;
      pipeline_plan_.diagnostics.push_back(
          {.message = fmt::format("{} {} matches none of the pipeline's tables", option, pattern),
           .hint = "check its spelling and case",
           .code = ErrorCode::kNoMatch});
    };
    for (const std::string& pattern : options_.recopy) check("--recopy", pattern);
    for (const auto& entry : options_.mode) check("--mode", entry.first);
    for (const auto& entry : options_.strategy) check("--strategy", entry.first);
    for (const auto& entry : options_.send) check("--send", entry.first);
  }

  // Flags the suspended tables that cannot be reloaded yet, and the tables that can only be loaded
  // together with them.
  void FlagTablesThatStaySuspended() {
    for (const ReconcileEntry& entry : entries_) {
      const bool was_suspended =
          entry.stored != nullptr && !entry.stored->suspension_reason.empty();
      if (!was_suspended || entry.diagnostics.empty() || entry.has_source_errors) continue;
      for (ReconcileEntry& other : entries_) {
        if (other.table.target != entry.table.target &&
            (entry.group() == 0 || other.group() != entry.group()) &&
            (entry.cascade_chain == 0 || other.cascade_chain != entry.cascade_chain))
          continue;
        other.stays_suspended = other.stored != nullptr && !other.has_source_errors;
        if (!other.diagnostics.empty()) continue;
        other.AddError(
            fmt::format("the table cannot be loaded without {}", entry.name().ToString()),
            "give --recopy for both", ErrorCode::kReloadNeeded);
      }
    }
  }

  void AddToPlan(ReconcileEntry& entry) {
    if (entry.dropped && entry.is_loading()) return;
    for (Diagnostic& diagnostic : entry.diagnostics)
      diagnostic.location.table = entry.name().ToString();
    const std::string& id = entry.table.schema->id;
    if (entry.cascade_chain != 0) pipeline_plan_.cascade_chains[id] = entry.cascade_chain;
    if (!entry.diagnostics.empty() && selection_unchanged_ && entry.stored == nullptr) {
      pipeline_plan_.suspended[id] = {entry.name(), entry.diagnostics, entry.has_source_errors,
                                      entry.table.target};
      return;
    }
    if (entry.stays_suspended) {
      pipeline_plan_.suspended[id] = {entry.name(), entry.diagnostics};
      TableState& table = pipeline_plan_.tables.emplace_back(*entry.stored);
      table.dropped = entry.dropped;
      if (table.suspension_reason.empty()) table.suspension_reason = entry.diagnostics[0].message;
      return;
    }
    if (!entry.table.suspension_reason.empty()) {
      if (const auto failure = table_errors_.find(entry.name().ToString());
          failure != table_errors_.end())
        pipeline_plan_.suspended.try_emplace(id, SuspendedTable{entry.name(), {failure->second}});
    } else if (!entry.dropped) {
      pipeline_plan_.plans[entry.name()] = MakeActionPlan(entry);
    }
    Append(pipeline_plan_.diagnostics, entry.diagnostics);
    pipeline_plan_.has_source_errors = pipeline_plan_.has_source_errors || entry.has_source_errors;
    if (entry.stored != nullptr && entry.stored->target != entry.table.target &&
        entry.is_loading()) {
      pipeline_plan_.warnings.push_back(fmt::format(
          "{} is loaded into {}; its previous target table {} is kept", entry.name().ToString(),
          entry.table.target.ToString(), entry.stored->target.ToString()));
    }
    pipeline_plan_.tables.emplace_back(entry.table).dropped = entry.dropped;
  }

  TableActionPlan MakeActionPlan(const ReconcileEntry& entry) {
    TableActionPlan action_plan{
        .target = entry.table.target,
        .action = DescribeAction(entry),
        .plan = entry.inspection.plan,
        .source_sql = connections_.log.GetPublishStatements(*entry.table.schema),
        .target_sql = entry.inspection.sql,
        .inspection = entry.inspection};
    if (entry.schema_change) {
      action_plan.schema_change = std::make_shared<SchemaChange>(*entry.schema_change);
      pipeline_plan_.notes.push_back(fmt::format("{} has been altered: {}", entry.name().ToString(),
                                                 entry.schema_change_text));
    }
    // The warnings concern the table that is about to be dropped. A lake or a topic drops nothing.
    if (entry.is_loading() && entry.table.load_mode == LoadMode::kRebuild && action_plan.plan &&
        !connections_.target.info().append_only)
      action_plan.plan->warnings.clear();
    return action_plan;
  }

  const PipelineState& stored_;
  const TableErrors& table_errors_;
  const ActiveLoads& active_loads_;
  const SyncOptions& options_;
  std::span<const SourceTable> catalog_;
  PipelineConnections connections_;
  TableSelector selector_;
  const TableSelection& selection_;
  TransitionContext transition_context_;
  bool selection_unchanged_;            // The pipeline has already run with this selection.
  std::set<TableName> selected_names_;  // At the source.
  std::vector<ReconcileEntry> entries_;
  PipelinePlan pipeline_plan_;
};

}  // namespace

ForeignKeyGroupInfo PipelinePlan::GetForeignKeyGroup(const TableState& table) const {
  const auto found = plans.find(table.schema->name);
  if (found == plans.end() || !found->second.plan) return {};
  return found->second.plan->foreign_key_group;
}

bool PipelinePlan::AreInterdependent(const TableState& left, const TableState& right) const {
  const auto get_chain = [&](const TableState& table) {
    const auto found = cascade_chains.find(table.schema->id);
    return found != cascade_chains.end() ? found->second : 0;
  };
  return left.target == right.target ||
         (GetForeignKeyGroup(left).group != 0 &&
          GetForeignKeyGroup(left).group == GetForeignKeyGroup(right).group) ||
         (get_chain(left) != 0 && get_chain(left) == get_chain(right));
}

PipelinePlan Reconcile(const PipelineState& stored, const TableSelection& selection,
                       const SyncOptions& options, std::span<const SourceTable> catalog,
                       PipelineConnections connections, const TableErrors& table_errors,
                       const ActiveLoads& active_loads) {
  return Reconciler(stored, selection, options, catalog, connections, table_errors, active_loads)
      .Run();
}

TableMapping MakeTableMapping(const TableState& table, const SyncOptions& options) {
  return {.schema = table.schema,
          .target = table.target,
          .strategy = GetTableOptionOr(options.strategy, table.schema->name, ApplyStrategy::kAuto),
          .send = GetTableOptionOr(options.send, table.schema->name, SendMode::kAuto),
          .batch_size = options.batch_size,
          .rejects_duplicate_keys = table.rejects_duplicate_keys,
          .may_discard_history = MatchesAny(options.recopy, table.schema->name) ||
                                 MatchesAny(options.stored_recopy, table.schema->name),
          .former_targets = table.former_targets,
          .load_mode = table.phase == TablePhase::kLoading ? table.load_mode : LoadMode::kAdd};
}

std::vector<TableMapping> MakeTableMappings(std::span<const TableState> tables,
                                            const SyncOptions& options) {
  return MapToVector(tables,
                     [&](const TableState& table) { return MakeTableMapping(table, options); });
}

}  // namespace tailrace
