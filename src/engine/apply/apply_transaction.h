#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "common/context.h"
#include "engine/apply/reject_tracker.h"
#include "engine/apply/run_state.h"
#include "engine/batch/unique_key_check.h"
#include "model/plan/transfer_options.h"
#include "model/spi/target.h"

namespace tailrace {

// State shared by the transactions of one connection.
struct ApplyContext {
  Target& target;
  Logger& log;
  OnError on_error;
  RunState& run_state;
  RejectTracker* rejects;  // If null, skipped rows are only logged.
  bool defers_constraints = false;
  std::function<void(const Change&)> on_reject = [](const Change&) {};
  // Called with a table name and the diagnostic of a reject, to which it may add the change's
  // origin.
  std::function<void(const std::string&, Diagnostic&)> annotate_reject = [](const std::string&,
                                                                            Diagnostic&) {};
  // The keys of the earlier transactions of a load that commits in parts and matches rows.
  KeyHashes* committed_keys = nullptr;
};

// One transaction on the target. Writes batches, repairs drift, and handles row errors.
class ApplyTransaction {
 public:
  // Begins the transaction. `prepare` runs its first statements, now and after each restart.
  ApplyTransaction(
      ApplyContext context, std::span<const TableMapping> mappings,
      const Checkpoint& last_checkpoint, std::function<void()> prepare = [] {});

  // `mode` is kLoad or kOptimistic.
  void Write(const Batch& batch, WriteMode mode);
  // Marks all rows of a table as deleted, before its reload. Like `prepare`, this is repeated after
  // each restart, since the reloaded rows would otherwise conflict with the old ones.
  void SoftDeleteAll(uint32_t mapping_index);
  // Deletes rows that probably do not exist, so deletes that match no row are not counted.
  void DeleteIfExists(const Batch& deletes);
  void Enqueue(const std::string& queue, const std::string& text);
  void RetryRejects() { WriteChanges(Batch(), WriteMode::kOptimistic, /*all_rejects=*/true); }

  [[nodiscard]] bool rollback_only() const { return rollback_only_; }

  // By mapping. Within the callback of Commit(), it covers all writes.
  [[nodiscard]] std::span<const WriteStats> stats() const { return stats_; }

  // Completes the writes, updates `checkpoint`, and calls `commit`, which must commit the target's
  // transaction. Then logs the repairs and the rejects, and returns the statistics for each
  // mapping. Throws RestartFromCheckpoint if rollback_only(): the target could not roll back just
  // the failed batch, so the whole transaction must be reapplied.
  std::vector<WriteStats> Commit(Checkpoint& checkpoint, const std::function<void()>& commit);

 private:
  void WriteChanges(const Batch& batch, WriteMode mode, bool all_rejects = false);
  void ApplyCascades(std::span<const CascadeEvent> cascades);
  std::vector<RejectedChange> WriteAndIsolateErrors(std::span<const TableMapping> mappings,
                                                    const Batch& batch, WriteMode mode,
                                                    Arena& arena);
  std::optional<Error> TryWriteBatch(SpeculativeWriter& writer, WriteMode mode);
  void LogRepairs();
  void LogFallback(const Error& failure, SendMode mode);

  ApplyContext context_;
  std::span<const TableMapping> mappings_;
  const std::function<void()> prepare_;
  WriteOptions options_;
  std::vector<WriteStats> stats_;
  std::vector<std::pair<Batch, WriteOptions>> repeated_writes_;  // See SoftDeleteAll().
  KeyHashes copied_keys_;
  std::set<std::string> warnings_;
  std::set<std::pair<std::string, SendMode>> fallbacks_;  // Logged for this batch.
  bool has_earlier_batches_ = false;
  bool is_load_ = false;
  // Earlier batches were rolled back. Writes continue only to identify failing rows; Commit()
  // throws.
  bool rollback_only_ = false;
};

}  // namespace tailrace
