#pragma once

#include <string>
#include <vector>

#include "sql/write/row_by_row_writer.h"
#include "sql/write/set_based_writer.h"

namespace tailrace::sql {

// Writes changes to one target table with its planned strategy. Methods may leave statements queued
// in the StatementBatch.
class TableWriter {
 public:
  TableWriter(TableBinding binding, const RowSender& sender)
      : binding_(std::move(binding)), sender_(sender) {}
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;

  [[nodiscard]] const TableBinding& binding() const { return binding_; }
  SetBasedWriter& set_writer() { return set_writer_; }

  // For a referenced table, may defer the deletes until WriteDeletes().
  void Write(ChangeSpan changes, const TableWriteContext& write_context);
  void WriteDeletes(const TableWriteContext& write_context);
  // Writes as the `ordered` strategy does, regardless of the plan. `changes` must contain no
  // truncate.
  void WriteInOrder(ChangeSpan changes, const TableWriteContext& write_context);

  // Whether Write() may use the staging table for `changes`.
  [[nodiscard]] bool UsesStaging(ChangeSpan changes, const TableWriteContext& write_context) const;
  // Returns true if foreign keys, or a missing staging table, require `changes` to be written in
  // order.
  [[nodiscard]] bool RequiresSourceOrder(ChangeSpan changes,
                                         const TableWriteContext& write_context) const;
  [[nodiscard]] std::string BuildTruncateSql(MetadataValueGenerator& metadata_values) const;

  // Call after a rollback.
  void Reset();

 private:
  void WriteRun(ChangeSpan changes, const TableWriteContext& write_context);
  void WriteCollapsed(ChangeSpan changes, const TableWriteContext& write_context);
  void AddStatements(ChangeSpan changes, const TableWriteContext& write_context);
  [[nodiscard]] bool PrefersSetBasedWrite(ChangeSpan run,
                                          const TableWriteContext& write_context) const;
  [[nodiscard]] bool MayHaveForwardReferences() const;
  [[nodiscard]] bool RequiresIdempotentWrite(const TableWriteContext& write_context) const;
  [[nodiscard]] bool MustReinsert(const TableWriteContext& write_context) const;
  [[nodiscard]] bool InsertsDirectly(ChangeSpan changes,
                                     const TableWriteContext& write_context) const;
  [[nodiscard]] bool CanApplyVersioned(ChangeSpan changes,
                                       const TableWriteContext& write_context) const;

  const TableBinding binding_;
  const RowSender sender_;
  const std::string name_ = binding_.GetSourceName();
  SetBasedWriter set_writer_{binding_, sender_};
  RowByRowWriter row_writer_{binding_, sender_.dialect, sender_.statement_batch};
  std::vector<NetChange> deferred_deletes_;
};

}  // namespace tailrace::sql
