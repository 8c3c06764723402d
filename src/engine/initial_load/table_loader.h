#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/apply/apply_transaction.h"
#include "model/spi/table_reader.h"
#include "spill/row_spool.h"

namespace tailrace {

// Bulk loads a group of tables, for the initial load of `sync` and for `copy`: scans them, prepares
// their target tables, and writes the rows in one or more transactions. A subclass decides when to
// commit, and stores the progress. A `member` is an index into `mappings_`.
class TableLoader {
 public:
  virtual ~TableLoader() = default;

 protected:
  // The arguments must outlive the loader.
  TableLoader(const TransferOptions& options, const Context& context)
      : options_(options), context_(context) {}

  // `uses_large_batches` prefers fewer batches to a parallel scan.
  void LoadTable(uint32_t member, TableReader& reader, const ScanRequest& scan,
                 bool uses_large_batches);
  // The first transaction prepares the target tables, children first.
  ApplyTransaction& GetOrBeginTransaction();
  [[nodiscard]] bool in_transaction() const { return transaction_.has_value(); }
  // Throws RestartFromCheckpoint if the transaction must be reapplied and has no spool.
  void Commit(bool is_last);
  // Call it after rolling the target back.
  void DiscardTransaction();

  // Returns how to write the scanned `batch`, or nullopt to skip it.
  virtual std::optional<WriteMode> BeginBatch(uint32_t member, const Batch& batch) = 0;
  // `seconds` counts from the start of the table's scan. May call Commit().
  virtual void EndBatch(uint32_t member, const Batch& batch, double seconds) = 0;
  // Whether an earlier transaction, possibly of another run, has prepared the tables.
  virtual bool HasPreparedTables() = 0;
  virtual LoadMode GetPrepareMode(size_t member) = 0;
  // Acquires the connection for a transaction. If the last one was not committed, rolls it back.
  virtual ApplyContext OpenTransaction() = 0;
  virtual Checkpoint& GetCheckpoint() = 0;
  // Commits the target's transaction with the load's progress. `stats` is by member.
  virtual void CommitProgress(bool is_last, std::span<const WriteStats> stats) = 0;

  std::vector<TableMapping> mappings_;
  std::vector<bool> created_;  // By member: preparing it has created its target table.
  size_t max_transaction_rows_ = SIZE_MAX;
  // Keeps the uncommitted rows on disk, so that a rolled-back transaction needs no second scan.
  bool uses_spool_ = false;

 private:
  void Write(uint32_t member, Batch& batch, WriteMode mode);
  void WriteChunk(uint32_t member, const Batch& chunk, WriteMode mode);

  const TransferOptions& options_;
  const Context& context_;
  std::optional<ApplyTransaction> transaction_;
  std::optional<RowSpool> spool_;
  size_t uncommitted_rows_ = 0;
};

}  // namespace tailrace
