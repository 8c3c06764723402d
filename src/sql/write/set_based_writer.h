#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/batch/collapse.h"
#include "sql/dml/load_mode_statements.h"
#include "sql/write/row_sender.h"
#include "sql/write/write_context.h"

namespace tailrace::sql {

// Returns true if rows are loaded by one statement, so that a row may precede the row it
// references.
bool LoadsInOneStatement(const TableBinding& binding, const TableWriteContext& write_context);

// Writes sets of rows to one table, directly or through its staging table.
class SetBasedWriter {
 public:
  using NetChanges = std::span<const NetChange* const>;

  // The arguments must outlive this object.
  SetBasedWriter(const TableBinding& binding, const RowSender& sender)
      : binding_(binding), sender_(sender) {}

  void InsertDirectly(ChangeSpan inserts, const TableWriteContext& write_context);
  // If `merges`, updates are applied in place where possible.
  void ApplyCollapsed(NetChanges rows, bool merges, bool idempotent,
                      const TableWriteContext& write_context);
  // `changes` must have full row images.
  void ApplyVersions(ChangeSpan changes, const TableWriteContext& write_context);

  // In a table without a key, deletes one identical soft-deleted row for each of `inserts`.
  void PurgeSoftDeletedDuplicates(ChangeSpan inserts, const TableWriteContext& write_context);

  // Loads the rows of a copy into the staging table without applying them. Returns the row count.
  int64_t StageRows(ChangeSpan inserts, const TableWriteContext& write_context);
  // Starts applying the `rows` staged rows, and returns the remaining statements. The caller runs
  // the plan's `deferred_statement`, then calls FinishApplyStaged().
  LoadModePlan BeginApplyStaged(int64_t rows);
  // `may_roll_back` is true if a rollback to a savepoint may need to restore the staged rows.
  void FinishApplyStaged(LoadModePlan& plan, bool may_roll_back = false);

  // Call after a rollback, which may have dropped the staging table.
  void Reset() { staging_exists_ = false; }

 private:
  // `unpack` fills a row's cells and returns whether the row is soft-deleted.
  void Insert(size_t rows, const std::function<bool(size_t, std::span<Cell>)>& unpack,
              const TableWriteContext& write_context, bool replaces = false);
  void Insert(NetChanges rows, const TableWriteContext& write_context, bool replaces = false);
  [[nodiscard]] bool LoaderCanUpdate(const TableWriteContext& write_context) const;
  void AddStagedRow(const NetChange& row, std::span<Cell> cells, StagedRows& staged) const;
  void LoadStagingTable(const StagedRows& staged, const TableWriteContext& write_context);
  void StageAndApply(const StagedRows& staged, const std::vector<ApplyStatement>& steps,
                     const TableWriteContext& write_context);
  void EmptyStaging(bool may_reclaim = true);
  void RunStatement(const ApplyStatement& step, WriteStats& stats);
  void CheckRowCount(const ApplyStatement& step, int64_t rows, WriteStats& stats);
  void AddStatement(Statement statement);

  const TableBinding& binding_;
  const RowSender sender_;
  const StagingLayout staging_{binding_, sender_.dialect};
  const std::string name_ = binding_.GetSourceName();
  bool staging_exists_ = false;
  int64_t matched_rows_ = 0;    // Set by BeginApplyStaged().
  size_t dead_bytes_ = 0;       // Dead row bytes in the staging table.
  size_t rescanned_bytes_ = 0;  // Total dead bytes that statements have scanned.
};

}  // namespace tailrace::sql
