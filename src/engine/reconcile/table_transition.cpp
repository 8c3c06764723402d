#include "engine/reconcile/table_transition.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/schema_evolution.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

using ContinuityStatus = LogContinuity::Status;

// Without transactional DDL, a crash may have left the target table between two schemas. That
// matters only if the source now has a third.
bool MayBePartiallyAltered(const ReconcileEntry& entry) {
  const TableState& stored = *entry.stored;
  const TableSchema& intended =
      stored.phase == TablePhase::kLoading ? *stored.schema : *stored.alternate_schema;
  return !DescribeSchemaChanges(intended, *entry.table.schema).empty();
}

SchemaPtr GetTargetSchema(const ReconcileEntry& entry) {
  const TableState& stored = *entry.stored;
  if (!stored.alternate_schema) return stored.schema;
  const bool is_loading = stored.phase == TablePhase::kLoading;
  const SchemaPtr& earlier = is_loading ? stored.alternate_schema : stored.schema;
  if (!MayBePartiallyAltered(entry)) return earlier;
  return CopyAndModify(*earlier, [&](TableSchema& merged) {
    for (const Column& column : (is_loading ? stored.schema : stored.alternate_schema)->columns) {
      if (!merged.HasColumn(column.name)) merged.columns.push_back(column);
    }
  });
}

// A stricter constraint does not change the row format, but the source may have backfilled values.
bool IsStricter(const TableSchema& before, const TableSchema& after) {
  return !std::ranges::equal(
      before.columns, after.columns, [](const Column& old, const Column& current) {
        return old.nullable == current.nullable && old.identity == current.identity;
      });
}

class TransitionPlanner {
 public:
  TransitionPlanner(ReconcileEntry& entry, TransitionContext& context)
      : entry_(entry), context_(context) {}

  void Run() && {
    entry_.recopy = MatchesAny(context_.options.recopy, entry_.name());
    if (table_.target == stored_.target) {
      entry_.schema_changed = !changes_.empty();
      entry_.lost_columns = std::ranges::any_of(stored_.schema->columns, [&](const Column& column) {
        return !table_.schema->HasColumn(column.name);
      });
      InheritStoredState();
    } else {
      changes_.push_back(fmt::format("the table would be mapped to {}, not {}",
                                     table_.target.ToString(), stored_.target.ToString()));
    }
    if (entry_.recopy || stored_.phase == TablePhase::kLoading) {
      PlanLoadingTable();
    } else if (applies_schema_changes_ && table_.target == stored_.target &&
               stored_.alternate_schema && MayBePartiallyAltered(entry_)) {
      PlanLoadingTable();
      entry_.ScheduleReload("the table was altered again while its target table was being altered");
    } else {
      PlanStreamingTable();
    }
  }

 private:
  void InheritStoredState() {
    table_.created = stored_.created;
    table_.snapshot_position = stored_.snapshot_position;
    table_.load_progress.in_place = stored_.load_progress.in_place;
    const bool mode_decides =
        stored_.snapshot_position.empty() && FindTableOption(context_.options.mode, entry_.name());
    if (stored_.load_mode == LoadMode::kRebuild && stored_.phase == TablePhase::kLoading) {
      table_.load_mode = LoadMode::kRebuild;
    } else if (entry_.recopy) {
      const bool keeps_soft_deleted_rows =
          stored_.schema->replication_options.soft_deletes &&
          table_.schema->replication_options.soft_deletes && !stored_.snapshot_position.empty() &&
          !context_.connections.target.info().append_only && table_.load_mode != LoadMode::kReplace;
      table_.load_mode = keeps_soft_deleted_rows ? LoadMode::kSoftDelete : LoadMode::kReplace;
    } else if (!mode_decides) {
      table_.load_mode = stored_.load_mode;
    }
  }

  void PlanLoadingTable() {
    // An automatic reload must not become a rebuild, which would lose the soft-deleted rows.
    if (!entry_.recopy && stored_.load_mode == LoadMode::kSoftDelete && !changes_.empty() &&
        !applies_schema_changes_)
      return AddSchemaMismatchError(HasSameOptions());
    // For the same reason, a requested reload alters such a table.
    const bool must_alter = entry_.recopy && table_.load_mode == LoadMode::kSoftDelete;
    if (!changes_.empty() && (must_alter || HasSameOptions())) {
      ProposeSchemaChange(target_schema_, log_.TraceSchemaChanges({.schema = target_schema_},
                                                                  *table_.schema, std::nullopt));
      if ((!applies_schema_changes_ && !must_alter) || !entry_.schema_changed)
        entry_.schema_change.reset();
      if (entry_.schema_change) {
        entry_.schema_change = AdaptForReload(*entry_.schema_change, *table_.schema);
        table_.alternate_schema = target_schema_;
      }
    }
    if (!entry_.recopy) KeepLoadProgress();
  }

  void KeepLoadProgress() {
    if ((entry_.active_load == nullptr && stored_.load_progress.resume_token.empty()) ||
        !stored_.suspension_reason.empty() || table_.target != stored_.target ||
        table_.load_mode != stored_.load_mode ||
        !DescribeSchemaChanges(*stored_.schema, *table_.schema).empty() ||
        log_.CheckContinuity(*stored_.schema).status >= ContinuityStatus::kAltered)
      return;
    table_.schema = CopyAndModify(*table_.schema, [&](TableSchema& schema) {
      schema.storage_fingerprint = stored_.schema->storage_fingerprint;
    });
    table_.queue = stored_.queue;
    table_.load_progress = stored_.load_progress;
    table_.rows_copied = stored_.rows_copied;
  }

  void PlanStreamingTable() {
    table_.phase = TablePhase::kStreaming;
    table_.rows_copied = stored_.rows_copied;
    table_.queue = stored_.queue;
    const bool only_moved =
        table_.target != stored_.target && entry_.name() == stored_.schema->name;
    if (!changes_.empty()) {
      return applies_schema_changes_ && !only_moved
                 ? PlanSchemaEvolution()
                 : AddSchemaMismatchError(!only_moved && HasSameOptions());
    }
    if (NeedsReload(stored_)) return entry_.ScheduleReload(stored_.suspension_reason);
    if (!stored_.suspension_reason.empty()) return entry_.ScheduleReload("it was suspended");
    const LogContinuity continuity = log_.CheckContinuity(*stored_.schema);
    if (continuity.status == ContinuityStatus::kAltered ||
        (continuity.status != ContinuityStatus::kMissedRows &&
         IsStricter(*stored_.schema, *table_.schema)))
      return PlanSchemaEvolution();
    if (continuity.status == ContinuityStatus::kMissedRows)
      return entry_.ScheduleReload(continuity.reason + ", which the change log does not show");
    if (const SchemaHistory& history = stored_.schema->history;
        !history.until.empty() && !log_.Covers(*context_.state.checkpoint.position, history.until))
      table_.schema =
          CopyAndModify(*table_.schema, [&](TableSchema& schema) { schema.history = history; });
  }

  void PlanSchemaEvolution() {
    TableState stored = stored_;
    const Position& position = *context_.state.checkpoint.position;
    if (const Position& until = stored.schema->history.until;
        !until.empty() && log_.Covers(position, until))
      stored.schema =
          CopyAndModify(*stored.schema, [](TableSchema& schema) { schema.history = {}; });
    const SchemaEvolution evolution = log_.TraceSchemaChanges(stored, *table_.schema, position);
    if (!changes_.empty()) ProposeSchemaChange(stored.schema, evolution);
    if (!entry_.diagnostics.empty()) return;

    std::string reload_reason = evolution.reload_reason;
    if (reload_reason.empty())
      reload_reason = FindReloadReason(*stored.schema, *table_.schema, evolution);
    if (reload_reason.empty() && !changes_.empty()) reload_reason = FindUnalterableReason();
    if (reload_reason.empty() && table_.target.schema != stored.target.schema)
      reload_reason = "the table moved to another schema";
    if (reload_reason.empty() && table_.target != stored.target &&
        context_.connections.target.info().append_only)
      reload_reason = "the table was renamed";
    if (reload_reason.empty()) {
      InheritStoredState();
      table_.schema = CopyAndModify(*table_.schema, [&](TableSchema& schema) {
        schema.history = BuildSchemaHistory(*stored.schema, schema, evolution);
      });
    } else if (table_.target == stored.target) {
      entry_.ScheduleReload(reload_reason);
    } else {
      entry_.schema_change.reset();
      table_ = {.schema = table_.schema, .target = table_.target, .load_mode = table_.load_mode};
    }
  }

  void ProposeSchemaChange(const SchemaPtr& before, const SchemaEvolution& evolution) {
    const TableSchema& current = *table_.schema;
    entry_.schema_change_text = Join(changes_, "; ");
    entry_.schema_change = {
        .before = before,
        .from = stored_.target,
        .previous_column_names = evolution.previous_column_names,
        .backfill_values = evolution.backfill_values,
        .keeps_columns = context_.options.on_schema_change == OnSchemaChange::kKeep};
    if (!HasSameOptions()) return;  // The user has changed the column options.
    if (const std::string name = FindExposedColumn(*before, current, evolution); !name.empty()) {
      entry_.AddError(fmt::format("column {} is excluded, and may have been renamed", name),
                      "specify --exclude-columns again, and " + MakeReloadHint(current.name),
                      ErrorCode::kExclusionConflict);
    }
    const bool lists_columns = !GetListedColumns(context_.selection, current).empty();
    for (const Column& old : before->columns) {
      if (!lists_columns || current.HasColumn(old.name)) continue;
      entry_.AddError(fmt::format("--columns names {}, which the table no longer has", old.name),
                      "specify --columns again, and " + MakeReloadHint(current.name),
                      ErrorCode::kReloadNeeded);
    }
    if (!entry_.diagnostics.empty()) entry_.schema_change.reset();
  }

  [[nodiscard]] bool HasSameOptions() const {
    const TableSchema& before = *stored_.schema;
    const TableSelection& stored = context_.state.definition.selection;
    const TableSchema& current = *table_.schema;
    ReplicationOptions replication_options = table_.schema->replication_options;
    replication_options.allows_invalid_utf8 = before.replication_options.allows_invalid_utf8;
    return replication_options == before.replication_options &&
           GetListedColumns(stored, before) == GetListedColumns(context_.selection, current) &&
           GetExcludedColumns(stored, before) == GetExcludedColumns(context_.selection, current) &&
           GetTableOptionOr(stored.keys, before.name, {}) ==
               GetTableOptionOr(context_.selection.keys, current.name, {});
  }

  // The table's queued changes and rejects in the target have the old schema.
  std::string FindUnalterableReason() {
    if (!stored_.suspension_reason.empty()) return "the table was suspended";
    if (!stored_.queue.empty())
      return "the table was altered before its initial load had caught up";
    if (std::ranges::count(context_.state.tables, stored_.target, &TableState::target) > 1)
      return "the table was altered, and shares its target table";
    std::optional<std::set<std::string>>& table_ids = context_.table_ids_with_rejects;
    if (!table_ids) {
      table_ids.emplace();
      for (const Reject& reject : context_.connections.target.rejects().List())
        table_ids->insert(reject.table_id);
    }
    return table_ids->contains(stored_.schema->id) ? "the table was altered, and has rejects" : "";
  }

  void AddSchemaMismatchError(bool may_follow) {
    entry_.AddError("the source schema no longer matches the target table: " + Join(changes_, "; "),
                    fmt::format("{}{}; until then the source retains every change",
                                may_follow ? "run once with --on-schema-change follow; or " : "",
                                MakeReloadHint(entry_.name())),
                    ErrorCode::kReloadNeeded);
  }

  ReconcileEntry& entry_;
  TransitionContext& context_;
  ChangeLog& log_ = context_.connections.log;
  const TableState& stored_ = *entry_.stored;
  TableState& table_ = entry_.table;
  const SchemaPtr target_schema_ = GetTargetSchema(entry_);
  std::vector<std::string> changes_ = DescribeSchemaChanges(*target_schema_, *table_.schema);
  const bool applies_schema_changes_ =
      context_.options.on_schema_change != OnSchemaChange::kStop && HasSameOptions();
};

}  // namespace

void PlanTransition(ReconcileEntry& entry, TransitionContext& context) {
  TransitionPlanner(entry, context).Run();
}

}  // namespace tailrace
