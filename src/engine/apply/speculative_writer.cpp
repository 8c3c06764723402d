#include "engine/apply/speculative_writer.h"

#include "engine/batch/unique_key_check.h"

namespace tailrace {

std::optional<Error> SpeculativeWriter::TryWriteBatch(WriteMode mode, bool use_savepoint) {
  WriteOptions options = options_;
  options.mode = mode;
  return Write(batch_, options, use_savepoint && target_.SetSavepoint(), /*is_kept=*/true);
}

std::optional<Error> SpeculativeWriter::TryWriteSubset(std::vector<Change> subset, WriteMode mode,
                                                       SendMode max_send_mode) {
  const Batch trial{.changes = std::move(subset),
                    .from_snapshot = batch_.from_snapshot,
                    .complete = batch_.complete};
  WriteOptions options = options_;
  options.mode = mode;
  options.max_send_mode = max_send_mode;
  options.guard_cascades = true;
  if (!probing_) ReplayIfNeeded();
  const bool has_savepoint = target_.SetSavepoint();
  const bool is_kept = has_savepoint || !probing_;
  has_discardable_probes_ = has_discardable_probes_ || !is_kept;
  std::optional<Error> failure = Write(trial, options, has_savepoint, is_kept);
  if (!failure && !has_savepoint && is_kept) {
    written_.changes.append_range(trial.changes);
    if (mode == WriteMode::kLoad) replay_mode_ = mode;
  }
  return failure;
}

bool SpeculativeWriter::EndProbing() {
  probing_ = false;
  if (!std::exchange(has_discardable_probes_, false)) return true;
  RestartTransaction();
  return false;
}

void SpeculativeWriter::ReplayIfNeeded() {
  if (!std::exchange(must_replay_, false) || written_.changes.empty()) return;
  WriteOptions options = options_;
  options.mode = replay_mode_;
  target_.Write(mappings_, written_, options);
}

std::optional<Error> SpeculativeWriter::Write(const Batch& batch, const WriteOptions& options,
                                              bool has_savepoint, bool is_kept) {
  try {
    const std::vector<WriteStats> write_stats = target_.Write(mappings_, batch, options);
    if (options.mode != WriteMode::kLoad)
      CheckReplacedRows(mappings_, write_stats, ErrorKind::kRow);
    for (size_t mapping_index = 0; is_kept && mapping_index < write_stats.size(); ++mapping_index)
      stats_[mapping_index] += write_stats[mapping_index];
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    if (has_savepoint) {
      target_.RollbackToSavepoint();
    } else {
      if (!restarted_) cause_ = error.diagnostics()[0];
      RestartTransaction();
    }
    return error;
  }
}

void SpeculativeWriter::RestartTransaction() {
  restart_();
  restarted_ = must_replay_ = true;
}

}  // namespace tailrace
