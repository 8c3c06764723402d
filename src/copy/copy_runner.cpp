#include "copy/copy_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/reconnect.h"
#include "common/strings.h"
#include "copy/commit_group_loader.h"
#include "copy/key_remapping.h"
#include "engine/runtime/plan_logging.h"

namespace tailrace {
namespace {

// Executes one `copy` command. Only this class decides which errors are retried and which tables
// are skipped.
class CopyRunner {
 public:
  CopyRunner(const ConnectorFactory& connect, const TransferOptions& options,
             const CopyOptions& copy, const Context& context, SharedStatus& shared_status)
      : connect_(connect),
        run_{options, copy, context, shared_status, {connect, options, context}} {}

  CopyResult Run() && {
    CopyResult result;
    try {
      RunWithReconnect(
          run_.context, [&] { return CopyRemaining(); },
          [&](const Error& error) {
            if (error.kind() == ErrorKind::kTransient) CheckResumable(error);
            return RetryState{.progress = run_.commit_count, .has_connected = has_connected_};
          },
          [&](const Error& error) {
            run_.connection.Disconnect();
            run_.shared_status.SetRetryError(error);
            return "";
          });
    } catch (const Error& error) {
      if (run_.results.empty()) throw;
      result.failure = error.diagnostics();
      run_.connection.Disconnect();
    }
    reader_.reset();
    for (const CommitGroup& group : run_.plan.groups) {
      for (const size_t index : group.tables) result.tables.push_back(run_.results[index]);
    }
    for (const TableResult& table : run_.results) {
      if (table.mode == LoadMode::kNone) result.tables.push_back(table);
    }
    return result;
  }

 private:
  bool CopyRemaining() {
    // Until the first commit, a retry plans again from the current source and target.
    if (run_.commit_count == 0) BuildPlan();
    for (; next_group_ < run_.plan.groups.size(); ++next_group_) {
      while (!CopyCommitGroup(run_.plan.groups[next_group_])) run_.connection.Abort();
    }
    reader_.reset();
    run_.connection.Close();
    return true;
  }

  void CheckResumable(const Error& error) const {
    const bool one_snapshot =
        run_.copy.lock_all && run_.copy.isolation >= Isolation::kRepeatableRead;
    const bool snapshot_lost =
        one_snapshot && !reader_ && run_.commit_count > 0 && next_group_ < run_.plan.groups.size();
    if (!snapshot_lost && !failed_mid_group_) return;
    Diagnostic diagnostic = error.diagnostics()[0];
    diagnostic.message +=
        failed_mid_group_
            ? "; a partially committed table cannot be resumed"
            : "; the remaining tables cannot be read from the same consistent snapshot";
    diagnostic.hint =
        "run the command again with --mode replace or merge, or for the remaining tables only";
    throw Error(ErrorKind::kFatal, diagnostic);
  }

  void BuildPlan() {
    reader_.reset();
    run_.results.clear();
    next_group_ = 0;
    source_ = connect_.source(run_.context);
    Target& target = run_.connection.GetTarget();
    has_connected_ = true;
    run_.plan = PlanCopy(*source_, target, run_.options, run_.copy, *run_.context.log);
    ThrowIfAnyError(run_.plan.report.diagnostics);
    LogPlans(run_.plan.report, run_.run_state, *run_.context.log);
    AssignNewKeys(run_.plan.tables, target, run_.options.memory_limit_bytes,
                  [this](const ScanRequest& scan) -> TableReader& { return GetReader(scan); });
    PipelineStatus status{
        .source = source_->info().display_name, .running = true, .streams_changes = false};
    for (const CopyTable& table : run_.plan.tables) {
      const bool skipped = table.mode == LoadMode::kNone;
      const TableResult& result = run_.results.emplace_back(TableResult{
          .source = table.selected.name().ToString(),
          .target = table.selected.target.ToString(),
          .mode = table.mode,
          .outcome = skipped ? TableCopyStatus::kSkipped : TableCopyStatus::kNotStarted});
      status.tables.push_back(
          {.source = result.source,
           .target = result.target,
           .phase = skipped ? TablePhase::kStreaming : TablePhase::kLoading,
           .estimated_rows = table.selected.schema().estimated_rows,
           .plan = std::make_shared<TablePlan>(run_.run_state.GetPlan(table.selected.schema()))});
    }
    run_.shared_status.Update([&](PipelineStatus& published) { published = status; });
  }

  TableReader& GetReader(const ScanRequest& scan) {
    if (reader_ && run_.copy.lock_all) return *reader_;
    std::vector<ScanRequest> locked_scans;
    for (size_t index = 0; index < run_.plan.tables.size(); ++index) {
      const CopyTable& table = run_.plan.tables[index];
      if (table.mode != LoadMode::kNone &&
          (run_.results.empty() || run_.results[index].suspension_reason.empty()))
        locked_scans.push_back(table.selected.scan);
    }
    reader_.reset();
    return *(reader_ = source_->BeginReading(run_.copy.lock_all ? locked_scans : std::vector{scan},
                                             run_.copy.isolation));
  }

  // Returns false if the group must be retried without a table that has just been suspended.
  bool CopyCommitGroup(const CommitGroup& group) {
    std::vector<size_t> tables = group.tables;
    std::erase_if(tables,
                  [&](size_t index) { return !run_.results[index].suspension_reason.empty(); });
    if (std::exchange(failed_mid_group_, false) || tables.empty()) return true;
    // Takes the snapshot before any write to the target, which may be the source database.
    if (run_.copy.lock_all) GetReader({});
    run_.run_state.row_errors.clear();
    std::optional<CommitGroupLoader> loader;
    size_t current = tables[0];
    try {
      loader.emplace(run_, tables, group.commit_rows);
      for (const size_t index : tables) CopyRows(current = index, *loader);
      const Clock::time_point start_time = Clock::now();
      loader->Finish();
      run_.results[current].seconds += SecondsSince(start_time);
    } catch (const Error& original_error) {
      failed_mid_group_ = loader && loader->has_committed();
      const Error error = original_error.WithLocation({.table = run_.results[current].source});
      if (!TrySuspendTable(error)) throw Error(error);
      return false;
    }
    for (const size_t index : tables) {
      TableResult& result = run_.results[index];
      if (run_.plan.tables[index].discards_all) {
        result.stats.discarded = result.rows_read;
        result.outcome = TableCopyStatus::kCopied;
      }
      run_.context.log->Info(fmt::format("{}: copied {} in {}", result.source,
                                         FormatCount(result.rows_read, "row"),
                                         FormatSeconds(result.seconds)));
    }
    return true;
  }

  void CopyRows(size_t index, CommitGroupLoader& loader) {
    const ScanRequest& scan = run_.plan.tables[index].selected.scan;
    TableResult& result = run_.results[index];
    result.rows_read = 0;
    if (result.outcome == TableCopyStatus::kNotStarted)
      result.outcome = TableCopyStatus::kRolledBack;  // Until the table is committed.
    const Clock::time_point start_time = Clock::now();
    try {
      loader.CopyTableRows(index, GetReader(scan));
    } catch (const Error&) {
      result.seconds = SecondsSince(start_time);
      if (!loader.is_writing() || !run_.copy.lock_all) reader_.reset();
      throw;
    }
    if (!run_.copy.lock_all) reader_.reset();
  }

  // Suspends the table that failed and returns true if --on-error allows the copy to continue
  // without it. Under skip-row, this applies when the error could not be isolated to a row.
  bool TrySuspendTable(const Error& error) {
    if (run_.options.on_error == OnError::kStop || !error.is_table_scoped()) return false;
    const Diagnostic& diagnostic = error.diagnostics()[0];
    const auto failed_table =
        std::ranges::find(run_.results, diagnostic.location.table, &TableResult::source);
    if (failed_table == run_.results.end() || !failed_table->suspension_reason.empty())
      return false;
    run_.context.log->Warn("suspended: " + diagnostic.ToString());
    SuspendTable(failed_table - run_.results.begin(), diagnostic.FormatReason());
    return true;
  }

  // Also suspends the tables that share its target table or reference its remapped keys.
  void SuspendTable(size_t index, const std::string& reason) {
    run_.results[index].suspension_reason = reason;
    run_.shared_status.Update(
        [&](PipelineStatus& status) { status.tables[index].suspension_reason = reason; });
    for (size_t other = 0; other < run_.results.size(); ++other) {
      const CopyTable& table = run_.plan.tables[other];
      const bool depends = table.selected.target == run_.plan.tables[index].selected.target ||
                           table.UsesNewKeysFrom(index);
      const TableResult& result = run_.results[other];
      if (!depends || !table.is_written() || !result.suspension_reason.empty() ||
          result.outcome == TableCopyStatus::kCopied)
        continue;
      SuspendTable(other, "the table cannot be written without " + run_.results[index].source);
    }
  }

  const ConnectorFactory& connect_;
  CopyRun run_;
  std::unique_ptr<Source> source_;
  std::unique_ptr<TableReader> reader_;
  size_t next_group_ = 0;
  bool failed_mid_group_ = false;  // The current group failed after a partial commit.
  bool has_connected_ = false;
};

}  // namespace

CopyResult Copy(const ConnectorFactory& connect, const TransferOptions& options,
                const CopyOptions& copy, const Context& context, SharedStatus& shared_status) {
  return CopyRunner(connect, options, copy, context, shared_status).Run();
}

PipelinePlan DryRunCopy(const ConnectorFactory& connect, const TransferOptions& options,
                        const CopyOptions& copy, const Context& context) {
  const auto [source, target] = connect.ConnectBoth(context);
  target->state().Read();
  return PlanCopy(*source, *target, options, copy, *context.log).report;
}

}  // namespace tailrace
