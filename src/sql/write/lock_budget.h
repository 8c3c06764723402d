#pragma once

#include <cstddef>
#include <set>

#include "model/schema/table_schema.h"

namespace tailrace::sql {

// Limits a session's staging tables, so that its transactions fit in the target's shared lock
// table. A staging table needs twice as many locks as the table that it serves.
class LockBudget {
 public:
  // `max_locks` is TargetInfo::max_locks.
  explicit LockBudget(size_t max_locks) : max_locks_(max_locks) {}

  // Records that the open transaction writes `table`.
  void AddTable(const TableName& table) { written_tables_.insert(table); }
  // Returns whether the open transaction may use the staging table of `table`, and counts it if so.
  bool TryReserveStaging(const TableName& table) {
    if (transaction_staging_.contains(table)) return true;
    const size_t staging_count = transaction_staging_.size() + 1;
    const size_t lock_count =
        (kLocksPerTable * written_tables_.size()) + (kLocksPerStagingTable * staging_count);
    const bool fits =
        lock_count <= max_locks_ && (session_staging_.contains(table) || !IsSessionFull());
    if (!fits && staging_count > kMinStagingTables) return false;
    ReserveStaging(table);
    return true;
  }
  // Counts a staging table that is used regardless of the budget.
  void ReserveStaging(const TableName& table) {
    transaction_staging_.insert(table);
    session_staging_.insert(table);
  }
  void EndTransaction() {
    written_tables_.clear();
    transaction_staging_.clear();
  }

  // Whether the session must drop its staging tables. The server drops them all in one
  // transaction when the session ends, which must fit too.
  [[nodiscard]] bool IsSessionFull() const {
    return session_staging_.size() >= max_locks_ / kLocksPerDroppedTable;
  }
  void ResetSession() { session_staging_.clear(); }

 private:
  static constexpr size_t kLocksPerTable = 2;         // The table and its primary key.
  static constexpr size_t kLocksPerStagingTable = 4;  // With its row type, TOAST table and index.
  static constexpr size_t kLocksPerDroppedTable = 6;
  // The tables with the most changes are staged even in a transaction that is over the budget.
  static constexpr size_t kMinStagingTables = 4;

  const size_t max_locks_;
  std::set<TableName> written_tables_;
  std::set<TableName> transaction_staging_;
  std::set<TableName> session_staging_;
};

}  // namespace tailrace::sql
