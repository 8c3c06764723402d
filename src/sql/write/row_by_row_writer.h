#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/change/row_key.h"
#include "sql/dml/sql_fragments.h"
#include "sql/write/write_context.h"

namespace tailrace::sql {

// The `ordered` strategy: statements for one change at a time. They rarely wait for a result, so
// they can be pipelined; a repair statement is a no-op unless the row needs it.
class RowByRowWriter {
 public:
  // The arguments must outlive this object.
  RowByRowWriter(const TableBinding& binding, const Dialect& dialect,
                 StatementBatch& statement_batch);

  // Discards the results of statements that were rolled back.
  void Reset() { applied_ = false; }
  // Queues the statements for `change`. Flush them while `write_context` and `change` are alive.
  void AddChange(const Change& change, const TableWriteContext& write_context, bool idempotent);

 private:
  using Cells = std::span<const Cell>;

  // What it means when a statement affects a row.
  enum class RowEffect : uint8_t { kNone, kApplied, kUpsert, kRestored, kKeyConflict, kDependent };

  void AddInsert();
  void AddUpdate();
  void ResetZeros();
  void AddKeylessUpdate();
  void AddKeyUpdate();
  void AddSoftDeletingKeyUpdate();
  void AddDelete();

  void InsertRow(bool unless_present, RowEffect effect);
  bool IsPresent();
  void RestoreSoftDeletedRow();
  void DeleteConflictingRow();
  void SoftDeleteOldRow(RowEffect effect);

  // These add parameters to the statement, so call them in the order of the SQL text.
  std::string BindValue(size_t column, Cell cell) {
    return sql_.BindValue(column, cell, statement_);
  }
  std::string BuildRowMatch(Cells cells, const std::string& row = "t");
  std::string BuildUpdatableRowMatch(Cells cells);
  std::string BuildRowExists(Cells cells);
  // Assigns the change's new values to the row that matches `cells`. Ends with the WHERE condition.
  std::string BuildUpdate(Cells cells, bool with_key, bool reset_target_only = false);

  // For a statement whose BuildRowMatch() condition may match several duplicate rows.
  [[nodiscard]] std::string LimitToOneRow(std::string sql) const;
  void EmitStatement(RowEffect effect, std::string sql);
  void RunEmitted();
  // Makes the last emitted statement check the outcome of the whole change.
  void FinishChange();
  void CheckOutcome(const Change& change, WriteStats& stats, bool idempotent);

  const TableBinding& binding_;
  const Dialect& dialect_;
  StatementBatch& statement_batch_;
  const SqlFragments sql_{binding_, dialect_};
  const std::string name_ = binding_.GetSourceName();
  const std::string& rows_ = binding_.target.own_rows;
  const std::string insert_into_ = sql_.BuildInsertPrefix(binding_.table);
  const ForeignKeyGroupInfo& links_ = binding_.plan.foreign_key_group;
  // A target cascade may change a row before its logged change arrives.
  const bool is_cascade_target_;
  ChangeDecoder decoder_{binding_.schema()};

  // State of the change being added.
  const Change* change_ = nullptr;
  const TableWriteContext* write_context_ = nullptr;
  bool idempotent_ = false;
  std::vector<Cell> values_;  // The new row, followed by the metadata columns.
  Statement statement_;       // Collects the parameters of the next emitted statement.
  std::vector<Statement> emitted_;

  bool applied_ = false;  // State of the change whose row counts are being received.
};

}  // namespace tailrace::sql
