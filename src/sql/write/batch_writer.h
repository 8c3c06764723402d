#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sql/spi/session.h"
#include "sql/write/lock_budget.h"
#include "sql/write/table_writer.h"
#include "sql/write/truncate.h"

namespace tailrace::sql {

// Distributes a batch among the table writers in an order that the target's foreign keys allow,
// with the target's triggers disabled.
class BatchWriter final : public CascadeReplayer {
 public:
  // The arguments must outlive this object.
  BatchWriter(Session& session, StatementBatch& statement_batch, const Context& context)
      : session_(session), statement_batch_(statement_batch), context_(context) {}

  // For an initial load: record that `table` was just created, or must be emptied.
  void MarkCreated(const TableName& table) { created_.insert(table); }
  void ScheduleTruncate(const TargetTable& table, const TableSchema& source);
  void RunPendingTruncates();
  // Makes `table` unlogged until the commit.
  void SetUnlogged(const TargetTable& table, const std::string& name);

  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options);

  ComparableValues GetComparableValues(std::span<const TableMapping> mappings, size_t mapping_index,
                                       const CascadeRule::ColumnPair& part) override;
  bool HasNonAsciiValues(std::span<const TableMapping> mappings, size_t mapping_index,
                         const std::string& column) override;
  std::vector<WriteStats> ApplyCascades(std::span<const TableMapping> mappings,
                                        std::span<const CascadeEvent> cascades,
                                        const WriteOptions& options) override;
  std::map<std::string, WriteStats> FlushDeferredWrites();
  // Whether the open transaction has written any change or cascade.
  [[nodiscard]] bool has_written_rows() const { return has_written_rows_; }

  // These mirror the transaction's start, savepoint, rollback and commit. Call Begin() before the
  // transaction starts, and Finish() before the commit.
  void Begin();
  bool SetSavepoint();
  void RollbackToSavepoint();
  void Finish();
  // Call after a rollback or DDL, since the error may have come from a concurrently altered table.
  void InvalidateTableCache() { writers_.clear(); }
  void Abort();

 private:
  // One target table's part of a batch.
  struct TableChanges {
    TableWriter& writer;
    TableWriteContext write_context;
    ChangeSpan changes;
    const TableBinding& binding = writer.binding();
  };

  // Work that the open transaction must still execute or report.
  struct DeferredWork {
    std::map<TableName, std::vector<std::string>> enable_triggers;
    std::map<TableName, Statement> set_logged_statements;
    std::vector<TruncateRequest> truncates;
    std::map<TableName, int64_t> staged_row_counts;  // Copied rows pending in each staging table.
    std::map<std::string, WriteStats> deferred_stats;
  };

  void BindWriters(std::span<const TableMapping> mappings, const std::set<size_t>& used);
  void ReserveLocks(std::map<TableName, TableChanges>& changes_by_table);
  void DisableTriggers(const TargetTable& table, const std::string& name);
  void WriteCopy(TableChanges& table, bool complete);
  void WriteForeignKeyGroup(std::vector<TableChanges*> group, const Batch& batch,
                            std::span<TableChanges* const> by_mapping);
  void WriteInSourceOrder(int group, const Batch& batch, std::span<TableChanges* const> by_mapping);
  void ApplyStagedRows();

  Session& session_;
  StatementBatch& statement_batch_;
  const Context& context_;
  std::map<TableName, TableWriter> writers_;
  std::set<TableName> created_;  // Created in this transaction, possibly without keys yet.
  std::optional<LockBudget> lock_budget_{session_.info().max_locks};
  bool has_written_rows_ = false;
  bool has_savepoint_ = false;
  DeferredWork pending_;
  DeferredWork pending_at_savepoint_;
};

}  // namespace tailrace::sql
