#include "engine/initial_load/table_loader.h"

#include <algorithm>

#include "engine/initial_load/parallel_scanner.h"

namespace tailrace {

void TableLoader::LoadTable(uint32_t member, TableReader& reader, const ScanRequest& scan,
                            bool uses_large_batches) {
  const Clock::time_point start_time = Clock::now();
  ParallelScanner(reader, scan, uses_large_batches ? 1 : options_.jobs, options_.memory_limit_bytes)
      .ScanInOrder(uses_large_batches, [&](Batch& batch) {
        context_.ThrowIfStopped();
        if (const std::optional<WriteMode> mode = BeginBatch(member, batch))
          Write(member, batch, *mode);
        EndBatch(member, batch, SecondsSince(start_time));
      });
}

void TableLoader::Write(uint32_t member, Batch& batch, WriteMode mode) {
  for (Change& change : batch.changes) change.table = member;
  if (batch.changes.size() <= max_transaction_rows_ - uncommitted_rows_)
    return WriteChunk(member, batch, mode);
  for (std::span<const Change> remaining = batch.changes; !remaining.empty();) {
    if (uncommitted_rows_ == max_transaction_rows_) Commit(/*is_last=*/false);
    const std::span<const Change> rows =
        remaining.first(std::min(remaining.size(), max_transaction_rows_ - uncommitted_rows_));
    remaining = remaining.subspan(rows.size());
    WriteChunk(member,
               {.changes = {rows.begin(), rows.end()},
                .from_snapshot = true,
                .complete = batch.complete && remaining.empty()},
               mode);
  }
}

void TableLoader::WriteChunk(uint32_t member, const Batch& chunk, WriteMode mode) {
  if (uses_spool_) {
    if (!spool_) spool_.emplace();
    for (const Change& change : chunk.changes)
      spool_->Add(change.after, mappings_[member].schema->columns.size());
    spool_->EndBatch(member, chunk.complete);
  }
  GetOrBeginTransaction().Write(chunk, mode);
  uncommitted_rows_ += chunk.changes.size();
}

ApplyTransaction& TableLoader::GetOrBeginTransaction() {
  if (transaction_) return *transaction_;
  const bool prepares = !HasPreparedTables();
  if (prepares || created_.empty()) created_.assign(mappings_.size(), false);
  const ApplyContext apply_context = OpenTransaction();
  const auto prepare_tables = [this, prepares, &target = apply_context.target] {
    for (size_t member = mappings_.size(); prepares && member-- > 0;) {
      if (target.Prepare(mappings_[member], GetPrepareMode(member))) created_[member] = true;
    }
  };
  return transaction_.emplace(apply_context, mappings_, GetCheckpoint(), prepare_tables);
}

void TableLoader::Commit(bool is_last) {
  while (spool_ && GetOrBeginTransaction().rollback_only()) {
    transaction_.reset();
    spool_->Replay(
        [&](const Batch& chunk) { GetOrBeginTransaction().Write(chunk, WriteMode::kLoad); });
  }
  ApplyTransaction& transaction = GetOrBeginTransaction();
  transaction.Commit(GetCheckpoint(), [&] { CommitProgress(is_last, transaction.stats()); });
  DiscardTransaction();
}

void TableLoader::DiscardTransaction() {
  transaction_.reset();
  spool_.reset();
  uncommitted_rows_ = 0;
}

}  // namespace tailrace
