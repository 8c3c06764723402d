#include "verify/repair.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/apply/apply_transaction.h"
#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/origin_tracker.h"
#include "engine/reconcile/preflight.h"
#include "engine/reconcile/table_selector.h"
#include "engine/reconcile/target_planner.h"
#include "engine/sync/unapplied_changes.h"

namespace tailrace {
namespace {

// The targets of the pipeline's tables for which the log has changes that it has yet to apply. It
// would apply them on top of a repair. Throws ErrorKind::kTable if the log cannot be read, except
// that a gap in the log gives an empty result if `ignores_log_gap` is true.
std::set<TableName> FindLaggingTables(Source& source, const TargetInfo& target, PipelineState state,
                                      bool ignores_log_gap) {
  const std::optional<Position>& position = state.checkpoint.position;
  const Subscription subscription = MakeSubscription(state, {});
  const auto log = source.OpenLog(subscription);
  const std::vector<SourceTable> catalog = source.Describe(subscription);
  if (!log || !position) return {};
  const Diagnostics problems = log->Check(position, {});
  if (ignores_log_gap && HasLogGap(problems)) return {};
  if (!problems.empty()) {
    throw Error(ErrorKind::kTable,
                {.message = fmt::format("the backlog of pipeline '{}' cannot be checked: {}; {}",
                                        state.name, problems[0].message, problems[0].hint)});
  }
  AttachCodecs(source, state.tables);
  ConfigureEchoFilter(*log, state.definition.origin, target);
  std::erase_if(state.tables,
                [](const TableState& table) { return table.phase == TablePhase::kLoading; });
  std::set<TableName> lagging;
  for (const size_t index : FindChangedTables(source, *log, state.tables, *position,
                                              log->GetCurrentPosition(), SIZE_MAX))
    lagging.insert(state.tables[index].target);
  for (const TableState& table : state.tables) {
    if (FindSourceTable(catalog, table.schema->id) != nullptr &&
        log->CheckContinuity(*table.schema).status >= LogContinuity::Status::kAltered)
      lagging.insert(table.target);
  }
  return lagging;
}

TableMapping MakeWriteMapping(const TablePair* pair) {
  return {.schema = pair->source.schema,
          .target = pair->target_name,
          .load_mode = pair->source.schema->key.empty() ? LoadMode::kAdd : LoadMode::kMerge,
          .streams_changes = false};
}

TableMapping MakeUpdateMapping(const TablePair* pair) {
  TableMapping mapping = MakeWriteMapping(pair);
  mapping.schema = CopyAndModify(*mapping.schema, [&](TableSchema& schema) {
    for (const size_t column : schema.key) {
      schema.columns[column].type = pair->target.schema->columns[column].type;
      schema.columns[column].codec = pair->target.schema->columns[column].codec;
    }
  });
  return mapping;
}

// Uses the target's types, since an extra row may not fit the source's.
TableMapping MakeDeleteMapping(const TablePair* pair) {
  auto schema = std::make_shared<TableSchema>(*pair->target.schema);
  const TableSchema& source = *pair->source.schema;
  schema->id = source.id;
  schema->name = source.name;
  for (size_t column = 0; column < source.columns.size(); ++column)
    schema->columns[column].name = source.columns[column].name;
  return {.schema = schema,
          .target = pair->target_name,
          .load_mode = LoadMode::kDelete,
          .streams_changes = schema->replication_options.soft_deletes};
}

struct RepairJob {
  TablePair* pair;
  ForeignKeyGroupInfo links;
  bool exists;
  bool replicated;  // The pipeline replicates into the table.
};

class Repairer {
 public:
  Repairer(Source& source, Target& target, PipelineOwnership pipeline, const Context& context)
      : source_(source), target_(target), pipeline_(pipeline), context_(context) {}

  void Run(std::span<TablePair* const> pairs) && {
    const std::vector<TargetTableInspection> inspections =
        target_.Inspect(MapToVector(pairs, MakeWriteMapping));
    std::map<std::pair<int, size_t>, std::vector<RepairJob>> groups;
    for (size_t index = 0; index < pairs.size(); ++index) {
      TablePair& pair = *pairs[index];
      const TargetTableInspection& inspection = inspections[index];
      pair.unrepairable_reason = GetRepairBlocker(pair, inspection);
      if (!pair.unrepairable_reason.empty()) continue;
      const ForeignKeyGroupInfo& links =
          (run_state_.plans[pair.source.schema->name] = inspection.plan.value_or(TablePlan()))
              .foreign_key_group;
      groups[{links.group, links.group == 0 ? index : 0}].push_back(
          {&pair, links, inspection.exists, FindTableState(pair) != nullptr});
    }
    for (auto& [id, jobs] : groups) {
      std::ranges::stable_sort(jobs, {}, [](const RepairJob& job) { return job.links.rank; });
      RepairGroup(jobs);
    }
    target_.Close();
  }

 private:
  [[nodiscard]] const TableState* FindTableState(const TablePair& pair) const {
    if (!state_) return nullptr;
    const auto get_target_name = [&](const TableState& table) {
      return NormalizeTableName(table.target, target_.info());
    };
    const auto found = std::ranges::find(
        state_->tables, NormalizeTableName(pair.target_name, target_.info()), get_target_name);
    return found != state_->tables.end() ? &*found : nullptr;
  }

  // Returns why the table cannot be repaired, or an empty string.
  std::string GetRepairBlocker(const TablePair& pair, const TargetTableInspection& inspection) {
    const auto describe_owner = [&](const std::string& owner) {
      return DescribeOwnershipConflict(pair.target_name, owner).message +
             "; give its source and its --name";
    };
    if (!inspection.owner.empty()) return describe_owner(inspection.owner);
    const TargetTablePlan plan = PlanTargetTable(pair.target_name, inspection, {});
    if (plan.action == TargetAction::kRefuse) return plan.diagnostics[0].ToString();
    if (FindTableState(pair) == nullptr) return {};
    const auto is_pipeline_source = [&](const SchemaPtr& table) {
      return table->id == FindTableState(pair)->schema->id;
    };
    if (!pipeline_.has_same_source || std::ranges::none_of(pair.tables, is_pipeline_source))
      return describe_owner(state_->name);
    if (const std::string blocker = LockPipeline(); !blocker.empty()) return blocker;
    const TableState* stored = FindTableState(pair);
    if (stored == nullptr || stored->phase != TablePhase::kStreaming ||
        !stored->suspension_reason.empty() || !stored->queue.empty() ||
        lagging_.contains(stored->target)) {
      return "the pipeline has unapplied changes for the table; run `tailrace sync --once` first";
    }
    if (!pair.compares_all_rows && state_->checkpoint.reject_count > 0)
      return "the pipeline has rejects, which only a repair without --where resolves";
    return {};
  }

  std::string LockPipeline() {
    if (pipeline_.is_paused) return {};
    if (lock_error_) return *lock_error_;
    try {
      state_ = target_.state().LockAndRead();
      // After a gap the pipeline reloads every table, and applies no old change.
      if (state_)
        lagging_ = FindLaggingTables(source_, target_.info(), *state_, /*ignores_log_gap=*/true);
      return lock_error_.emplace();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFenced && error.kind() != ErrorKind::kTable) throw;
      return lock_error_.emplace(error.diagnostics()[0].message +
                                 (error.kind() == ErrorKind::kFenced ? "; stop it first" : ""));
    }
  }

  void RepairGroup(const std::vector<RepairJob>& jobs) {
    std::vector<TableMapping> mappings;  // Three per job: write, delete and update.
    for (const RepairJob& job : jobs) {
      mappings.insert(mappings.end(), {MakeWriteMapping(job.pair), MakeDeleteMapping(job.pair),
                                       MakeUpdateMapping(job.pair)});
    }
    try {
      run_state_.row_errors.clear();
      while (!TryRepairGroup(jobs, mappings)) target_.Abort();
    } catch (const Error& error) {
      if (!error.is_table_scoped()) throw;
      target_.Abort();
      for (const RepairJob& job : jobs)
        job.pair->unrepairable_reason =
            Diagnostic{error.diagnostics()[0].message, error.diagnostics()[0].location}.ToString();
    }
  }

  // Returns false if the transaction must be rolled back and retried.
  bool TryRepairGroup(const std::vector<RepairJob>& jobs, std::span<const TableMapping> mappings) {
    const bool replicated = std::ranges::any_of(jobs, &RepairJob::replicated);
    PipelineState state = replicated ? state_.value() : PipelineState();
    // Rows rejected by this repair replace the pipeline's earlier rejects for these tables.
    std::optional<RejectTracker> rejects;
    if (replicated) rejects.emplace(target_, std::span<const TableState>(), run_state_.start_time);
    for (const RepairJob& job : jobs) {
      for (const SchemaPtr& table : job.pair->tables) {
        if (job.replicated) rejects->Clear(table->id);
      }
    }
    ApplyTransaction transaction(
        {target_, *context_.log, OnError::kSkipRow, run_state_, rejects ? &*rejects : nullptr},
        mappings, state.checkpoint, [&] {
          for (size_t job = 0; job < jobs.size(); ++job) {
            if (!jobs[job].exists) target_.Prepare(mappings[3 * job], LoadMode::kAdd);
          }
        });
    // Deletes run first to free unique values, but last for a referenced table.
    const auto delete_rows = [&](bool referenced) {
      for (size_t job = jobs.size(); job-- > 0;) {
        if (jobs[job].links.referenced == referenced)
          WriteSpool(jobs[job].pair->repair_set->to_delete, (3 * job) + 1, mappings, transaction);
      }
    };
    delete_rows(/*referenced=*/false);
    for (size_t job = 0; job < jobs.size(); ++job) {
      WriteSpool(jobs[job].pair->repair_set->to_update, (3 * job) + 2, mappings, transaction);
      WriteSpool(jobs[job].pair->repair_set->to_write, 3 * job, mappings, transaction);
    }
    delete_rows(/*referenced=*/true);
    if (transaction.rollback_only()) return false;
    transaction.Commit(state.checkpoint, [&] {
      context_.RunStep("repair", [&] {
        replicated ? target_.state().Commit(state_.emplace(state)) : target_.state().CommitRows();
      });
    });
    return true;
  }

  static void WriteSpool(const RowSpool& spool, size_t mapping_index,
                         std::span<const TableMapping> mappings, ApplyTransaction& transaction) {
    const bool soft_deletes = mappings[mapping_index].streams_changes;
    spool.Replay([&](Batch& batch) {
      for (Change& change : batch.changes) {
        change.table = static_cast<uint32_t>(mapping_index);
        if (soft_deletes)
          change = {.operation = Operation::kDelete, .table = change.table, .before = change.after};
      }
      batch.from_snapshot = !soft_deletes;
      transaction.Write(batch, soft_deletes ? WriteMode::kOptimistic : WriteMode::kLoad);
    });
  }

  Source& source_;
  Target& target_;
  const PipelineOwnership pipeline_;
  const Context& context_;
  std::optional<PipelineState> state_ = target_.state().Read();
  std::optional<std::string> lock_error_;  // Unset until locking has been attempted.
  std::set<TableName> lagging_;
  RunState run_state_;
};

}  // namespace

void CheckReverseBacklog(std::span<TablePair> pairs, Source& source, Source& target,
                         const Origin& origin) {
  const DatabaseIds target_ids = GetTargetDatabaseIds(origin, target.info().database_id);
  for (const PipelineState& reverse : source.ListInboundPipelines()) {
    if (!target_ids.contains(reverse.definition.origin.source_database_id)) continue;
    std::vector<std::pair<TablePair*, TableName>> shared_tables;  // With the source's name.
    for (TablePair& pair : pairs) {
      if (!pair.needs_repair()) continue;
      for (const TableState& table : reverse.tables) {
        if (Lowercase(table.schema->name.ToString()) == Lowercase(pair.target_name.ToString()))
          shared_tables.emplace_back(&pair, table.target);
      }
    }
    if (shared_tables.empty()) continue;
    for (const TableState& table : reverse.tables) target.IncludeTable(table.schema->name);
    // A replication slot has one reader at a time.
    const bool is_slot_active =
        std::ranges::any_of(target.ListReplicationSlots(), [&](const ReplicationSlotInfo& slot) {
          return slot.active && slot.name.contains(reverse.definition.id);
        });
    const std::set<TableName> lagging_tables =
        is_slot_active
            ? std::set<TableName>()
            : FindLaggingTables(target, {.database_id = source.info().database_id}, reverse,
                                /*ignores_log_gap=*/false);
    for (const auto& [pair, source_name] : shared_tables) {
      if (!is_slot_active && !lagging_tables.contains(source_name)) continue;
      pair->unrepairable_reason = fmt::format(
          "pipeline '{}' replicates the table in the opposite direction and {}", reverse.name,
          is_slot_active ? "is running, so its backlog cannot be checked; stop it first"
                         : "has yet to apply newer changes; run that pipeline with --once first");
    }
  }
}

void RepairTables(std::span<TablePair* const> pairs, Source& source, Target& target,
                  PipelineOwnership pipeline, const Context& context) {
  Repairer(source, target, pipeline, context).Run(pairs);
}

}  // namespace tailrace
