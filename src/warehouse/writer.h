#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "warehouse/commit_journal.h"
#include "warehouse/staging_row_encoder.h"
#include "warehouse/temporary_tables.h"

namespace tailrace::warehouse {

// Collects a transaction's writes as rows in staging tables, and StagedOperations that describe how
// to apply them. No target table changes before the commit.
class Writer {
 public:
  Writer(Warehouse& warehouse, TemporaryTables& temporary_tables)
      : warehouse_(warehouse), temporary_tables_(temporary_tables) {}

  // `is_retry` is true if the transaction is an attempt in the bisection of row errors.
  void Begin(bool is_retry);
  // Call after the table `name` is altered.
  void InvalidateTable(const TableName& name) { tables_.erase(name); }

  void Clear(const TableMapping& mapping);
  // Sets `values` in all rows.
  void BackfillColumns(const TableMapping& mapping, const TextRowImage& values);
  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options);
  // Loads the staging tables. Returns the statistics that only the precheck can determine, by
  // schema ID.
  std::map<std::string, WriteStats> FlushDeferredWrites();

  // Returns the statements to commit. Call after FlushDeferredWrites().
  [[nodiscard]] std::vector<TableStatements> ListTableStatements() const;

 private:
  struct Table {
    std::shared_ptr<const StagingLayout> layout;
    std::shared_ptr<StagingLoader> loader;
  };
  // The context of one table within a batch.
  struct TableWriteContext {
    const TableMapping& mapping;
    WriteStats& stats;
    sql::MetadataValueGenerator& metadata_values;
  };

  Table& GetTable(const TableMapping& mapping);
  StagingRowEncoder BeginOperation(const TableWriteContext& write_context,
                                   StagedOperation::Action action);
  void WriteCopy(const TableWriteContext& write_context, ChangeSpan inserts);
  void WriteChanges(const TableWriteContext& write_context, ChangeSpan changes, bool copied);
  void WriteRun(const TableWriteContext& write_context, ChangeSpan changes);
  void RunPrechecks(bool reports_row_errors);
  [[noreturn]] void ThrowViolation(const StagedOperation& staged, bool cleared,
                                   bool reports_row_errors);

  Warehouse& warehouse_;
  TemporaryTables& temporary_tables_;
  std::map<TableName, Table> tables_;
  // Includes loaders that only `operations_` still use.
  std::vector<std::shared_ptr<StagingLoader>> loaders_;
  std::map<TableName, std::vector<StagedOperation>> operations_;
  std::map<std::string, WriteStats> deferred_stats_;
  bool first_write_ = false;
  // During a transaction's first write: by row number, the old keys that each table's first
  // operation needs.
  std::map<TableName, std::map<int64_t, std::string>> required_keys_;
  std::map<TableName, Keys> missing_keys_;  // Required keys that the target did not have.
};

// Returns the statements of one cycle or copy, for display. Notes their count in `plan`.
std::vector<std::string> GenerateDryRunSql(const sql::TableBinding& binding, Warehouse& warehouse,
                                           TablePlan& plan);

}  // namespace tailrace::warehouse
