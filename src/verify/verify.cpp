#include "verify/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "common/reconnect.h"
#include "common/strings.h"
#include "verify/comparison.h"
#include "verify/consistent_snapshot.h"
#include "verify/repair.h"

namespace tailrace {
namespace {

constexpr Duration kReconnectTimeout(3000);
constexpr Duration kRestartTimeout(300);

// Thrown when the pipeline has started, stopped, or changed its set of tables.
struct PipelineChanged : std::exception {};

std::unique_ptr<TableReader> BeginReading(Source& endpoint, const std::vector<TablePair>& pairs,
                                          ScanSet TablePair::* side) {
  std::vector<ScanRequest> scans;
  for (const TablePair& pair : pairs) scans.append_range((pair.*side).selected);
  return endpoint.BeginReading(scans, Isolation::kRepeatableRead);
}

TablePair& FindPairBySource(std::vector<TablePair>& pairs, const TablePair& other) {
  return *std::ranges::find(pairs, other.diff.source,
                            [](const TablePair& p) { return p.diff.source; });
}

class Verifier {
 public:
  Verifier(const ConnectorFactory& connect, const TransferOptions& options,
           const VerifyOptions& verify, const Context& context, SharedStatus& shared_status)
      : connect_(connect),
        options_(options),
        verify_(verify),
        context_(context),
        shared_status_(shared_status) {}

  std::vector<TableDiff> Run() && {
    std::vector<TableDiff> diffs;
    const auto attempt = [&] {
      try {
        diffs = RunAttempt();
        return true;
      } catch (const PipelineChanged&) {
        pause_.reset();
        context_.Sleep(Duration(100));
        return false;
      }
    };
    RunWithReconnect(context_, attempt, [&](const Error& /*error*/) {
      pause_.reset();
      return RetryState{.has_connected = has_connected_};
    });
    return diffs;
  }

 private:
  std::vector<TableDiff> RunAttempt() {
    source_ = connect_.source(context_);
    target_ = connect_.target(context_);
    has_connected_ = true;
    pipeline_ = target_->state().Read();
    if (pipeline_ && pipeline_->definition.source_identity != source_->info().identity)
      pipeline_.reset();
    if (pipeline_) context_.allowed_risks->Add(pipeline_->definition.allowed_risks);
    if (pipeline_) pipeline_ = WaitForTableLoads(*target_, context_);
    pipeline_running_ = pipeline_ && IsRunning(pipeline_running_ ? kReconnectTimeout : Duration());
    if (pipeline_ && !std::exchange(logged_pipeline_, true))
      context_.log->Info(
          fmt::format("using the tables and columns of pipeline '{}'", pipeline_->name));

    std::vector<TablePair> pairs =
        CompareSelectedTables(nullptr, verify_.repair && !pipeline_running_);
    RecompareOutsideSnapshots(pairs);
    const bool equal = std::ranges::all_of(pairs, &TableDiff::is_equal, &TablePair::diff);
    if (!equal && pipeline_ && !pipeline_running_) CheckStoppedPipeline();
    if (!equal && verify_.repair) RepairAll(pairs);
    return MapToVector(pairs, &TablePair::diff);
  }

  // Waits up to `timeout`, because a sync releases the pipeline lock while it reconnects.
  bool IsRunning(Duration timeout) {
    for (const SlowWaitTimer wait_timer; !target_->locks().IsLocked(AdvisoryLockKind::kPipeline);
         context_.Sleep(Duration(20))) {
      if (wait_timer.elapsed() >= timeout) return false;
    }
    return true;
  }

  // The tables may differ because the pipeline is running although it did not hold its lock.
  void CheckStoppedPipeline() {
    const bool was_active = GetWallTime() - pipeline_->checkpoint.written_at < kHeartbeatInterval;
    if (IsRunning(was_active ? kRestartTimeout : Duration())) throw PipelineChanged();
    const auto is_running = [&](const PipelineStatus& status) {
      return status.running && status.name == pipeline_->name;
    };
    if (target_->info().append_only &&
        std::ranges::any_of(target_->state().ListPipelines(), is_running))
      WarnInconsistentSnapshot("an object store has no locks to pause it by");
  }

  void WarnInconsistentSnapshot(const std::string& reason) const {
    context_.log->Warn(
        "rows that are being changed may show as different, since the running pipeline cannot be "
        "paused at the source's snapshot position: " +
        reason);
  }

  // If `only` is not null, it names the source tables to compare.
  std::vector<TablePair> CompareSelectedTables(const std::set<std::string>* only,
                                               bool for_repair = false) {
    const auto target_source = connect_.target_as_source(context_);
    std::vector<TablePair> pairs =
        PairTables(*source_, *target_source, target_->info(), options_, pipeline_, *context_.log);
    std::erase_if(pairs, [&](const TablePair& pair) {
      return only != nullptr && !only->contains(pair.diff.source);
    });
    PublishStatus(pairs);
    std::optional<ConsistentSnapshot> consistent =
        pipeline_running_ ? TryTakeConsistentSnapshot(pairs) : std::nullopt;
    const auto source = consistent ? std::move(consistent->snapshot)
                                   : BeginReading(*source_, pairs, &TablePair::source);
    const auto target = BeginReading(*target_source, pairs, &TablePair::target);
    if (consistent && for_repair) pause_ = std::move(consistent->pause);
    if (consistent) consistent->pause.reset();
    for (size_t index = 0; index < pairs.size(); ++index) {
      const Clock::time_point start_time = Clock::now();
      const auto on_read = [&](int64_t rows) {
        shared_status_.Update([&](PipelineStatus& status) {
          status.tables[index].rows_copied = rows;
          status.tables[index].copy_seconds = SecondsSince(start_time);
        });
      };
      if (for_repair) pairs[index].repair_set = std::make_unique<RepairSet>();
      CompareTables(pairs[index],
                    {*source, *target, options_, context_, verify_.max_reported_rows, on_read});
      pairs[index].diff.seconds = SecondsSince(start_time);
      shared_status_.Update(
          [&](PipelineStatus& status) { status.tables[index].phase = TablePhase::kStreaming; });
    }
    return pairs;
  }

  // Whether a running pipeline can be aligned with the pair only while no other table is compared.
  [[nodiscard]] bool NeedsOwnAlignment(const TablePair& pair) const {
    return pipeline_running_ && !std::ranges::all_of(pair.tables, [&](const SchemaPtr& table) {
             return source_->IsInSnapshots(*table);
           });
  }

  // Such tables were read after the aligned position, which may be why they differ.
  void RecompareOutsideSnapshots(std::vector<TablePair>& pairs) {
    if (pairs.size() == 1) return;
    for (TablePair& pair : pairs) {
      if (pair.diff.is_equal() || !NeedsOwnAlignment(pair)) continue;
      const std::set<std::string> only{pair.diff.source};
      std::vector<TablePair> again = CompareSelectedTables(&only);
      if (again.empty()) throw PipelineChanged();
      pair = std::move(again[0]);
    }
  }

  // Returns the scan that SpoolScan() can give an exact position, or null.
  const ScanRequest* FindScanToSpool(std::vector<TablePair>& pairs) const {
    if (pairs.size() != 1 || !NeedsOwnAlignment(pairs[0])) return nullptr;
    const ScanSet& side = pairs[0].source;
    if (side.selected.size() + side.excluded.size() == 1) return side.selected.data();
    WarnInconsistentSnapshot(pairs[0].diff.source + " has no transactions, and is read in parts");
    pairs[0].unrepairable_reason =
        "it cannot be aligned with the running pipeline; stop that first";
    return nullptr;
  }

  std::optional<ConsistentSnapshot> TryTakeConsistentSnapshot(std::vector<TablePair>& pairs) {
    std::vector<SchemaPtr> tables;
    for (const TablePair& pair : pairs) tables.append_range(pair.tables);
    try {
      std::optional<ConsistentSnapshot> consistent = TakeConsistentSnapshot(
          *source_, *target_, *pipeline_, tables, FindScanToSpool(pairs), context_);
      if (!consistent) throw PipelineChanged();
      return consistent;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      target_->Abort();
      WarnInconsistentSnapshot(error.diagnostics()[0].ToString());
      return std::nullopt;
    }
  }

  void PublishStatus(const std::vector<TablePair>& pairs) {
    PipelineStatus status{.running = true, .streams_changes = false};
    for (const TablePair& pair : pairs) {
      status.tables.push_back(
          {.source = pair.diff.source, .estimated_rows = pair.source.schema->estimated_rows});
    }
    shared_status_.Update([&](PipelineStatus& published) { published = status; });
  }

  void ApplyRepairSets(std::vector<TablePair>& pairs) {
    CheckReverseBacklog(pairs, *source_, *connect_.target_as_source(context_),
                        pipeline_ ? pipeline_->definition.origin : Origin());
    std::vector<TablePair*> repairs;
    for (TablePair& pair : pairs) {
      if (pair.needs_repair()) repairs.push_back(&pair);
    }
    if (!repairs.empty())
      RepairTables(repairs, *source_, *target_,
                   {.has_same_source = pipeline_.has_value(), .is_paused = pause_ != nullptr},
                   context_);
    pause_.reset();
  }

  // A running pipeline has advanced since the comparison, so the tables that differ are compared
  // again. The pipeline is paused from then until they are repaired.
  void RepairWhileRunning(std::vector<TablePair>& pairs) {
    std::vector<std::set<std::string>> groups(1);  // Each group shares one alignment.
    for (const TablePair& pair : pairs) {
      if (!pair.needs_repair()) continue;
      (NeedsOwnAlignment(pair) ? groups.emplace_back() : groups[0]).insert(pair.diff.source);
    }
    for (const std::set<std::string>& group : groups) {
      if (group.empty()) continue;
      std::vector<TablePair> again = CompareSelectedTables(&group, /*for_repair=*/true);
      ApplyRepairSets(again);
      for (const TablePair& pair : again)
        FindPairBySource(pairs, pair).unrepairable_reason = pair.unrepairable_reason;
    }
  }

  void RepairAll(std::vector<TablePair>& pairs) {
    pipeline_running_ ? RepairWhileRunning(pairs) : ApplyRepairSets(pairs);

    std::set<std::string> repaired;
    for (TablePair& pair : pairs) {
      if (pair.needs_repair()) {
        repaired.insert(pair.diff.source);
      } else if (!pair.diff.is_equal()) {
        pair.diff.notes.push_back("not repaired: " + pair.unrepairable_reason);
      }
    }
    if (repaired.empty()) return;
    // Compares again to confirm the repair.
    std::vector<TablePair> recompared = CompareSelectedTables(&repaired);
    RecompareOutsideSnapshots(recompared);
    for (const TablePair& after : recompared) {
      TableDiff& diff = FindPairBySource(pairs, after).diff;
      const auto& remaining = after.diff.counts;
      diff.seconds += after.diff.seconds;
      diff.repaired = after.diff.is_equal();
      if (!diff.repaired)
        diff.notes.push_back(
            fmt::format("after the repair the table still differs in {}",
                        FormatCount(remaining[0] + remaining[1] + remaining[2], "row")));
    }
  }

  const ConnectorFactory& connect_;
  const TransferOptions& options_;
  const VerifyOptions& verify_;
  const Context& context_;
  SharedStatus& shared_status_;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Target> target_;
  std::optional<PipelineState> pipeline_;
  std::unique_ptr<PauseBarrier> pause_;  // Held during a repair.
  bool pipeline_running_ = false;
  bool has_connected_ = false;
  bool logged_pipeline_ = false;
};

}  // namespace

std::vector<TableDiff> Verify(const ConnectorFactory& connect, const TransferOptions& options,
                              const VerifyOptions& verify, const Context& context,
                              SharedStatus& shared_status) {
  return Verifier(connect, options, verify, context, shared_status).Run();
}

}  // namespace tailrace
