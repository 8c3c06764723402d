#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "engine/apply/apply_transaction.h"
#include "engine/apply/reject_tracker.h"
#include "engine/apply/run_state.h"
#include "engine/reconcile/reconciler.h"
#include "engine/runtime/connection_lease.h"
#include "engine/runtime/shared_status.h"
#include "model/plan/transfer_options.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

// State shared by the threads that write to the target.
struct SharedWriterState {
  SharedStatus& shared_status;
  RunCounters& counters;
  ConnectionTicketLock connection_lock;
  // Of the last committed checkpoint. Set before the first load starts.
  std::atomic<std::shared_ptr<const Position>> committed_position;
  std::atomic<int64_t> last_reject_id = 0;
};

// One writer thread's view of a locked pipeline. Valid for the lifetime of its connections.
struct PipelineContext {
  const SyncOptions& options;
  Context context;  // The source's context. Stopping it ends reading.
  PipelineConnections connections;
  PipelineState state;
  RunState& run_state;
  SharedWriterState& shared;
  // Set for a load thread, which stores only its own tables: all tables as they were last stored.
  std::optional<std::vector<TableState>> stored;

  [[nodiscard]] ConnectionLease AcquireConnection() const {
    return {shared.connection_lock, connections.target};
  }

  [[nodiscard]] RejectTracker ReadRejects() const {
    return {connections.target, state.tables, run_state.start_time, &shared.last_reject_id};
  }
  [[nodiscard]] ApplyContext MakeApplyContext(RejectTracker& rejects) const {
    return {connections.target, *context.log, options.on_error, run_state, &rejects};
  }

  // Commits the open transaction with `state`, between the failpoints before-STEP and after-STEP.
  void Commit(std::string_view step);

  // The remaining methods update the shared status, and are called after a commit.
  void UpdateTableStatus(const TableState& table,
                         const std::function<void(TableStatus&)>& edit) const;
  // Both spans are by table.
  void ReportChanges(std::span<const int64_t> change_counts,
                     std::span<const WriteStats> stats) const;
  // Takes the counts from `rejects`, which also reflects a commit whose response was lost.
  void ReportRejects(const RejectTracker& rejects) const;
};

}  // namespace tailrace
