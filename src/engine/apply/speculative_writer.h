#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "model/spi/target.h"

namespace tailrace {

// Writes a batch, or subsets of it, so that a write that fails with a row error has no effect. If
// the target has no savepoints, the transaction is restarted and the successful subsets are
// replayed.
class SpeculativeWriter {
 public:
  // `restart` must roll back the transaction and prepare a new one.
  SpeculativeWriter(Target& target, std::span<const TableMapping> mappings, const Batch& batch,
                    const WriteOptions& options, std::function<void()> restart)
      : target_(target),
        mappings_(mappings),
        batch_(batch),
        options_(options),
        restart_(std::move(restart)),
        stats_(mappings.size()),
        written_{.from_snapshot = batch.from_snapshot, .complete = batch.complete} {}

  // These return the row error, if any.
  std::optional<Error> TryWriteBatch(WriteMode mode, bool use_savepoint);
  std::optional<Error> TryWriteSubset(std::vector<Change> subset, WriteMode mode,
                                      SendMode max_send_mode);

  // While probing, subsets are written without replaying earlier ones, and so may be rolled back.
  void BeginProbing() { probing_ = true; }
  // Returns whether the subsets written while probing were kept.
  bool EndProbing();
  // Replays the successful subsets that a restart rolled back.
  void ReplayIfNeeded();

  // Whether the transaction was restarted, which lost the writes before this batch.
  [[nodiscard]] bool restarted() const { return restarted_; }
  // The error that caused the first restart.
  [[nodiscard]] const Diagnostic& cause() const { return cause_; }
  [[nodiscard]] const std::vector<WriteStats>& stats() const { return stats_; }

 private:
  std::optional<Error> Write(const Batch& batch, const WriteOptions& options, bool has_savepoint,
                             bool is_kept);
  void RestartTransaction();

  Target& target_;
  std::span<const TableMapping> mappings_;
  const Batch& batch_;
  const WriteOptions options_;
  const std::function<void()> restart_;
  std::vector<WriteStats> stats_;
  Batch written_;  // Without savepoints: the successful subsets, in write order, for replay.
  WriteMode replay_mode_ = WriteMode::kIdempotent;
  bool must_replay_ = false;
  bool probing_ = false;
  bool has_discardable_probes_ = false;
  bool restarted_ = false;
  Diagnostic cause_;
};

}  // namespace tailrace
