#include "engine/initial_load/load_job_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/strings.h"
#include "engine/initial_load/load_resume.h"
#include "engine/initial_load/table_loader.h"
#include "engine/planning/planner.h"

namespace tailrace {
namespace {

constexpr Duration kLoadTransactionDuration(500);
constexpr int kMinLoadToCommitTimeRatio = 10;

class LoadJobRunner final : private TableLoader {
 public:
  LoadJobRunner(PipelineContext& pipeline, const PipelinePlan& pipeline_plan, const LoadJob& job,
                Snapshot& snapshot)
      : TableLoader(pipeline.options, pipeline.context),
        pipeline_(pipeline),
        target_(pipeline.connections.target),
        pipeline_plan_(pipeline_plan),
        job_(job),
        snapshot_(snapshot),
        seconds_(job.size()),
        stats_(job.size()) {}

  void Run(const std::function<void()>& wait_for_streaming) && {
    BuildMappings(/*is_small=*/false);
    if (!GetTable(0).load_progress.resume_token.empty()) Resume(wait_for_streaming);
    // Retries use the same snapshot, so the row errors found so far remain valid.
    while (!TryLoad()) {
      target_.Abort();
      DiscardTransaction();
      lease_.reset();
      pipeline_.state.tables = *pipeline_.stored;
      if (!std::exchange(has_non_resumable_commits_, false)) continue;
      for (size_t member = 0; member < job_.size(); ++member) GetTable(member).rows_copied = 0;
    }
    if (!shadows_.empty()) SwapInShadowTables();
    ReportCompletion();
  }

 private:
  TableState& GetTable(size_t member) { return pipeline_.state.tables[job_[member]]; }
  const TableActionPlan& GetActionPlan(size_t member) {
    return pipeline_plan_.plans.at(GetTable(member).schema->name);
  }
  std::string GetTableName(size_t member) { return GetTable(member).schema->name.ToString(); }
  bool IsShadowed(size_t member) { return shadows_.contains(GetTable(member).target); }

  // Returns whether rows can be committed before the load is complete, and later be updated or
  // deleted.
  [[nodiscard]] bool CanCommitIncrementally() const { return !target_.info().append_only; }

  // A new table needs no shadow table if it is loaded in one transaction.
  void BuildMappings(bool is_small) {
    shadows_.clear();
    for (size_t member = 0; member < job_.size(); ++member) {
      const TableState& table = GetTable(member);
      const bool is_created_atomically =
          target_.info().transactional_ddl && (is_small || job_.size() > 1);
      if (CanCommitIncrementally() &&
          (GetActionPlan(member).inspection.exists
               ? table.load_mode == LoadMode::kRebuild
               : InsertsRows(table.load_mode) && !is_created_atomically))
        shadows_.insert(table.target);
    }
    mappings_.clear();
    for (size_t member = 0; member < job_.size(); ++member) {
      TableMapping& mapping =
          mappings_.emplace_back(MakeTableMapping(GetTable(member), pipeline_.options));
      mapping.shadow = IsShadowed(member);
      if (mapping.shadow) mapping.target = GetTable(member).GetShadowTableName();
      if (!mapping.shadow && mapping.load_mode != LoadMode::kRebuild)
        mapping.schema_change = GetActionPlan(member).schema_change;
    }
  }

  // Returns whether the rows are written as changes, which restores soft-deleted rows.
  bool RestoresSoftDeletedRows(size_t member) {
    const TableState& table = GetTable(member);
    return table.schema->replication_options.soft_deletes && !table.snapshot_position.empty() &&
           !IsShadowed(member) &&
           (table.load_mode == LoadMode::kAdd || table.load_mode == LoadMode::kSoftDelete);
  }

  // A load is committed incrementally only if its rows neither replace nor are mixed with other
  // rows.
  bool UsesResumableCommits() {
    const TableState& table = GetTable(0);
    return job_.size() == 1 && CanCommitIncrementally() && !MatchesRows(table.load_mode) &&
           (IsShadowed(0) ||
            (table.load_mode == LoadMode::kAdd && !RestoresSoftDeletedRows(0) &&
             pipeline_plan_.GetForeignKeyGroup(table).group == 0 &&
             std::ranges::count(pipeline_.state.tables, table.target, &TableState::target) == 1));
  }

  // These partial commits cannot be resumed. The next load clears their rows, so no other job may
  // write to the same target tables.
  bool UsesNonResumableCommits() {
    const auto shares_target = [&](const TableState& table) {
      return std::ranges::any_of(
          job_, [&](size_t index) { return pipeline_.state.tables[index].target == table.target; });
    };
    return target_.info().short_transactions &&
           std::ranges::count_if(pipeline_.state.tables, shares_target) == std::ssize(job_);
  }

  void Resume(const std::function<void()>& wait_for_streaming) {
    TableState& table = GetTable(0);
    std::string restart_reason = "the rows loaded so far are no longer in the same location";
    if (UsesResumableCommits() && table.load_progress.in_place != IsShadowed(0) &&
        snapshot_.CanResume(*table.schema, table.load_progress.up_to())) {
      wait_for_streaming();
      restart_reason = RefreshChangedRows(pipeline_, table, mappings_[0], snapshot_);
    }
    if (restart_reason.empty()) {
      counted_rows_ = table.rows_copied;
      return pipeline_.context.log->Info(fmt::format("{}: initial load resumes after {}",
                                                     GetTableName(0),
                                                     FormatCount(table.rows_copied, "row")));
    }
    pipeline_.context.log->Info(
        fmt::format("{}: initial load restarts, because {}", GetTableName(0), restart_reason));
    restarted_ = true;
    table.load_progress.resume_token.clear();
    table.rows_copied = 0;
    const ConnectionLease lease = pipeline_.AcquireConnection();
    target_.Begin();
    pipeline_.Commit("part");
  }

  // Returns false if the transaction must be rolled back and the load resumed from the last commit.
  bool TryLoad() {
    if (GetTable(0).load_progress.resume_token == LoadProgress::kScanComplete) return true;
    try {
      for (uint32_t member = 0; member < job_.size(); ++member) LoadRows(member);
      Commit(/*is_last=*/true);
    } catch (const RestartFromCheckpoint&) {
      return false;
    }
    lease_.reset();
    return true;
  }

  void LoadRows(uint32_t member) {
    const TableState& table = GetTable(member);
    if (table.load_mode == LoadMode::kNone) return;
    uses_resumable_commits_ = UsesResumableCommits();
    uses_non_resumable_commits_ = UsesNonResumableCommits();
    must_soft_delete_ = table.load_mode == LoadMode::kSoftDelete;
    try {
      LoadTable(member, snapshot_,
                {.table = table.schema,
                 .resumable = uses_resumable_commits_,
                 .after = table.load_progress.resume_token},
                NeedsSingleWrite(mappings_[member], pipeline_plan_.GetForeignKeyGroup(table)));
    } catch (const Error& error) {
      throw error.WithLocation({.table = GetTableName(member)});
    }
  }

  // The transaction begins only when there are rows, since other threads may be waiting for the
  // connection.
  std::optional<WriteMode> BeginBatch(uint32_t member, const Batch& batch) override {
    if (job_.size() == 1 && !in_transaction() && GetTable(0).load_progress.resume_token.empty())
      BuildMappings(/*is_small=*/batch.complete && !restarted_);
    if (std::exchange(must_soft_delete_, false)) GetOrBeginTransaction().SoftDeleteAll(member);
    return RestoresSoftDeletedRows(member) ? WriteMode::kOptimistic : WriteMode::kLoad;
  }

  void EndBatch(uint32_t member, const Batch& batch, double seconds) override {
    TableState& table = GetTable(member);
    transaction_bytes_ += batch.bytes();
    table.rows_copied += std::ssize(batch.changes);
    seconds_[member] = seconds;
    pipeline_.UpdateTableStatus(table, [&](TableStatus& table_status) {
      table_status.rows_copied = table.rows_copied;
      table_status.copy_seconds = seconds;
    });
    resume_token_ = uses_resumable_commits_ ? batch.resume_token : "";
    if (batch.complete || (resume_token_.empty() && !uses_non_resumable_commits_) || !IsCommitDue())
      return;
    const Clock::time_point start_time = Clock::now();
    Commit(/*is_last=*/false);
    lease_.reset();
    commit_time_ = Clock::now() - start_time;
  }

  bool IsCommitDue() {
    const Clock::duration elapsed = Clock::now() - transaction_start_time_;
    return !GetOrBeginTransaction().rollback_only() &&
           elapsed >= kMinLoadToCommitTimeRatio * commit_time_ &&
           (elapsed >= kLoadTransactionDuration ||
            transaction_bytes_ >= pipeline_.options.memory_limit_bytes / 2);
  }

  bool HasPreparedTables() override {
    return !GetTable(0).load_progress.resume_token.empty() || has_non_resumable_commits_;
  }

  LoadMode GetPrepareMode(size_t member) override {
    const TableState& table = GetTable(member);
    if (!IsShadowed(member))
      return table.load_progress.in_place ? LoadMode::kReplace : table.load_mode;
    // Tables that share a target share its shadow table, and the last one is prepared first.
    const bool is_created = std::ranges::contains(std::span(mappings_).subspan(member + 1),
                                                  mappings_[member].target, &TableMapping::target);
    return is_created ? LoadMode::kAdd : LoadMode::kRebuild;
  }

  ApplyContext OpenTransaction() override {
    lease_.emplace(pipeline_.shared.connection_lock, target_);
    RejectTracker& rejects = rejects_.emplace(pipeline_.ReadRejects());
    for (size_t member = 0; !HasPreparedTables() && member < job_.size(); ++member)
      rejects.Clear(GetTable(member).schema->id, GetTableName(member));
    transaction_start_time_ = Clock::now();
    transaction_bytes_ = 0;
    return pipeline_.MakeApplyContext(rejects);
  }

  Checkpoint& GetCheckpoint() override { return pipeline_.state.checkpoint; }

  void CommitProgress(bool is_last, std::span<const WriteStats> stats) override {
    has_non_resumable_commits_ = !is_last && resume_token_.empty();
    for (size_t member = 0; member < job_.size(); ++member) {
      TableState& table = GetTable(member);
      table.created = table.created || (created_[member] && !IsShadowed(member));
      if (has_non_resumable_commits_) {
        table.load_progress.in_place = table.load_mode != LoadMode::kNone;
      } else if (!is_last) {
        RecordProgress(member, resume_token_);
      } else if (!IsShadowed(member)) {
        StartStreaming(member);
      } else {
        // Without transactional DDL, a crash may leave the shadow table already swapped in.
        if (!target_.info().transactional_ddl) table.load_mode = LoadMode::kRebuild;
        RecordProgress(member, job_.size() == 1 ? LoadProgress::kScanComplete : "");
      }
    }
    pipeline_.Commit(is_last && shadows_.empty() ? "copy" : "part");
    int64_t rows = 0;
    for (size_t member = 0; member < job_.size(); ++member) {
      stats_[member] += stats[member];
      rows += GetTable(member).rows_copied;
    }
    pipeline_.shared.counters.rows_copied += rows - std::exchange(counted_rows_, rows);
  }

  void RecordProgress(size_t member, const std::string& resume_token) {
    GetTable(member).load_progress = {.snapshot_position = snapshot_.position(),
                                      .resume_token = resume_token,
                                      .in_place = !IsShadowed(member),
                                      .version = pipeline_.state.checkpoint.version};
  }

  void SwapInShadowTables() {
    const Clock::time_point start_time = Clock::now();
    const ConnectionLease lease = pipeline_.AcquireConnection();
    target_.Begin();
    std::set<TableName> installed;
    for (size_t member = 0; member < job_.size(); ++member) {
      if (!IsShadowed(member)) continue;
      if (installed.insert(GetTable(member).target).second)
        target_.extensions().mutable_tables->SwapInShadowTable(mappings_[member],
                                                               GetTable(member).target);
      GetTable(member).created = true;
      StartStreaming(member);
    }
    pipeline_.Commit("copy");
    seconds_.back() += SecondsSince(start_time);
  }

  void StartStreaming(size_t member) {
    TableState& table = GetTable(member);
    table.phase = TablePhase::kStreaming;
    table.snapshot_position = snapshot_.GetTablePosition(*table.schema);
    table.load_progress = {.version = pipeline_.state.checkpoint.version};
    table.alternate_schema = nullptr;
  }

  void ReportCompletion() {
    for (size_t member = 0; member < job_.size(); ++member) {
      const TableState& table = GetTable(member);
      pipeline_.UpdateTableStatus(table, [&](TableStatus& table_status) {
        table_status.phase = TablePhase::kStreaming;
        table_status.rows_copied = table.rows_copied;
        table_status.copy_seconds = seconds_[member];
        // The load's duration is reported separately.
        const WriteStats& stats = stats_[member];
        table_status.write_stats +=
            {.written = stats.written, .discarded = stats.discarded, .modes = stats.modes};
      });
      pipeline_.context.log->Info(
          table.load_mode == LoadMode::kNone
              ? fmt::format("{}: streaming from the current position, without an initial load",
                            GetTableName(member))
              : fmt::format("{}: copied {} in {}", GetTableName(member),
                            FormatCount(table.rows_copied, "row"),
                            FormatSeconds(seconds_[member])));
    }
  }

  PipelineContext& pipeline_;
  Target& target_;
  const PipelinePlan& pipeline_plan_;
  const LoadJob& job_;
  Snapshot& snapshot_;
  std::set<TableName> shadows_;  // The target tables that are loaded through a shadow table.

  // For the table that is being scanned.
  bool uses_resumable_commits_ = false;
  bool uses_non_resumable_commits_ = false;
  bool must_soft_delete_ = false;
  std::string resume_token_;  // Of the last batch.

  // For the open transaction.
  std::optional<ConnectionLease> lease_;
  std::optional<RejectTracker> rejects_;
  Clock::time_point transaction_start_time_;
  size_t transaction_bytes_ = 0;

  bool restarted_ = false;  // If so, a shadow table may already exist.
  bool has_non_resumable_commits_ = false;
  Clock::duration commit_time_{};
  int64_t counted_rows_ = 0;  // Rows that must not be added to the run's counters again.
  std::vector<double> seconds_;
  std::vector<WriteStats> stats_;
};

}  // namespace

void RunLoadJob(PipelineContext& pipeline, const PipelinePlan& pipeline_plan, const LoadJob& job,
                Snapshot& snapshot, const std::function<void()>& wait_for_streaming) {
  LoadJobRunner(pipeline, pipeline_plan, job, snapshot).Run(wait_for_streaming);
}

}  // namespace tailrace
