#pragma once

#include <set>

#include "engine/apply/apply_transaction.h"
#include "engine/apply/reject_tracker.h"
#include "engine/apply/run_state.h"
#include "engine/runtime/shared_status.h"
#include "engine/sync/sync_runner.h"
#include "feed/event_converter.h"
#include "feed/schema_reconciler.h"
#include "feed/state_coordinator.h"

namespace tailrace::feed {

// Writes each event batch and its checkpoint in one transaction. Retries a batch after connection
// failures and conflicting commits, because a pipe cannot be read again.
class FeedApplier {
 public:
  // If `context` is stopped and the coordinator's context is not, retries against an unavailable
  // target are bounded. The arguments must outlive the applier.
  FeedApplier(FeedStateCoordinator& coordinator, const SyncOptions& options, const Context& context,
              SharedStatus& shared_status, SyncResult& result)
      : coordinator_(coordinator),
        options_(options),
        context_(context),
        shared_status_(shared_status),
        result_(result) {}

  // Loads the pipeline state. If `registers`, also stores the pipeline definition.
  void Open(bool registers);
  void Apply(const EventBatch& event_batch);
  void HandleIdle();
  // Stores whether a pipe is being read, so that the next run can tell if input was lost.
  void MarkPipeOpen(bool is_open);
  // Reports that all available input has been applied. Thread-safe.
  void MarkCaughtUp() { shared_status_.AdvanceAsOf(GetWallTime()); }
  void Close();

 private:
  void RunWithRetry(std::span<const std::string> streams, const std::function<void()>& action);
  bool TryRecover(const Error& error, std::span<const std::string> streams);
  std::optional<ConvertedBatch> ReconcileSchemas(const EventBatch& event_batch);
  ConvertedBatch ConvertOrThrow(const EventBatch& event_batch, std::span<const TableState> tables);
  void ApplySchemaPlan(FeedSchemaPlan& schema_plan);
  void Write(const EventBatch& event_batch, const ConvertedBatch& converted);
  void WriteChanges(const ConvertedBatch& converted, ApplyTransaction& transaction);
  void CheckKeylessTables(std::span<const WriteStats> stats) const;
  void UpdateStatus(std::span<const int64_t> change_counts, std::span<const WriteStats> stats);

  FeedStateCoordinator& coordinator_;
  const SyncOptions& options_;
  const Context& context_;
  SharedStatus& shared_status_;
  SyncResult& result_;
  RunState run_state_;
  bool has_connected_ = false;

  // Derived from the last loaded state.
  bool is_reconciled_ = false;
  std::set<std::string> reconciled_signatures_;  // Of observed schemas that need no DDL.
  TableSelection selection_;  // Includes exclusions for renamed tables and columns.
  std::vector<TableMapping> mappings_;
  std::vector<TableName> tables_with_sequences_;
  std::optional<RejectTracker> rejects_;
};

}  // namespace tailrace::feed
