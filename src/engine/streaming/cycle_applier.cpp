#include "engine/streaming/cycle_applier.h"

#include <algorithm>
#include <numeric>

namespace tailrace {

CycleApplier::CycleApplier(PipelineContext& pipeline)
    : pipeline_(pipeline), router_(pipeline), change_counts_(pipeline.state.tables.size()) {
  Refresh();
}

void CycleApplier::Refresh() {
  const ConnectionLease lease = pipeline_.AcquireConnection();
  mappings_ = MakeTableMappings(pipeline_.state.tables, pipeline_.options);
  pipeline_.ReportRejects(rejects_.emplace(pipeline_.ReadRejects()));
}

void CycleApplier::Write(const Batch& batch) {
  std::optional<ChangeRouter::RoutedBatch> routed = router_.RouteBatch(batch);
  CountChanges(routed ? routed->to_apply : batch, mappings_, change_counts_);
  if (!transaction_) {
    lease_.emplace(pipeline_.shared.connection_lock, pipeline_.connections.target);
    transaction_.emplace(pipeline_.MakeApplyContext(*rejects_), mappings_,
                         pipeline_.state.checkpoint);
  }
  WriteReplayableChanges(pipeline_, mappings_, routed ? routed->to_apply : batch, ascii_columns_,
                         *transaction_);
  if (routed) {
    for (const auto& [queue, text] : routed->queued) transaction_->Enqueue(queue, text);
  }
  if (!batch.complete) return;
  Commit(batch);
  transaction_.reset();
  lease_.reset();
}

void CycleApplier::Commit(const Batch& batch) {
  const int64_t changes = std::accumulate(change_counts_.begin(), change_counts_.end(), int64_t{0});
  Checkpoint& checkpoint = pipeline_.state.checkpoint;
  Clock::time_point commit_start_time;
  const std::vector<WriteStats> stats = transaction_->Commit(checkpoint, [&] {
    checkpoint.position = batch.end;
    checkpoint.as_of = batch.as_of;
    checkpoint.change_count += changes;
    commit_start_time = Clock::now();
    pipeline_.Commit("cycle");
  });
  if (changes == 0) return;
  pipeline_.shared.shared_status.RecordCycle(changes, stats, SecondsSince(commit_start_time));
  pipeline_.ReportChanges(change_counts_, stats);
  pipeline_.ReportRejects(*rejects_);
  std::ranges::fill(change_counts_, 0);
}

}  // namespace tailrace
