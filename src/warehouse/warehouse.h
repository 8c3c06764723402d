#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "columnar/batch_builder.h"
#include "common/file_handle.h"
#include "sql/spi/session.h"
#include "warehouse/dialect.h"

namespace tailrace::warehouse {

struct ApplyStatement {
  std::string sql;
  std::string table;  // The source table to name in an error.
  // If not empty, `sql` is a validation query, and this is the error message if it returns a row.
  std::string failure;
};

// Returns the Error for a validation query that returned a row.
Error MakeValidationError(const ApplyStatement& step);

// A compare-and-set of one row.
struct CompareAndSet {
  std::string query;  // Returns the row if it has the expected value.
  std::string update;
};

enum class CommitResult : uint8_t { kCommitted, kStale, kUnsupported };

struct StagingTable {
  TableName name;
  std::vector<columnar::Field> fields;  // The names are simple identifiers.
};

struct Limits {
  // Maximums per transaction.
  size_t tables = SIZE_MAX;
  size_t bytes = SIZE_MAX;
  size_t steps = SIZE_MAX;
  // Maximum loads into one staging table, after which a new one is used.
  int loads = INT32_MAX;
  // The number of statements that a load and a commit execute.
  int statements_per_load = 1;
  int statements_per_commit = 2;
};

using TextRow = std::vector<std::optional<std::string>>;
// Reads the next row, or returns false at the end.
using Cursor = std::function<bool(TextRow&)>;

sql::TextRows FetchAllRows(const Cursor& next);

// The interface that a warehouse connector implements. A request that is idempotent, or known not
// to have executed, is retried a few times and then throws a transient Error.
class Warehouse : public sql::Catalog {
 public:
  Warehouse(TargetInfo info, Limits limits, std::unique_ptr<Dialect> dialect, Context context);

  [[nodiscard]] const TargetInfo& info() const final { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const final { return capabilities_; }
  [[nodiscard]] const Dialect& dialect() const final { return *dialect_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] const Context& context() const { return context_; }
  std::string MapType(const Type& type) final { return dialect().MapType(type); }

  // Allows cleanup requests after a stop request.
  void IgnoreStop() { context_.stop = {}; }

  // Returns an empty vector if `schema` does not exist.
  virtual std::vector<std::string> ListTables(const std::string& schema) = 0;

  // Streams a result of any size.
  virtual Cursor Select(const std::string& sql) = 0;
  sql::TextRows Query(const std::string& sql) override { return FetchAllRows(Select(sql)); }
  // Executes in autocommit mode. Returns the number of affected rows.
  virtual int64_t Execute(const std::string& sql) = 0;
  virtual void ExecuteDdl(const std::string& sql) { Execute(sql); }
  void EnsureSchema(const std::string& name);
  // Executes `step` in autocommit mode. An Error names the statement's table.
  void ExecuteStatement(const ApplyStatement& step);

  // Returns true if `table` can take part in ExecuteTransaction().
  virtual bool HasTransactions(const TableName& /*table*/) { return true; }
  // Executes `compare_and_set` and `steps` atomically.
  virtual CommitResult ExecuteTransaction(const CompareAndSet& compare_and_set,
                                          std::span<const ApplyStatement> steps) = 0;

  // Loads Parquet files, replacing the table's rows if `replaces`, and leaves no uploaded copy of
  // them. Creates the table if necessary. Returns the number of rows loaded.
  virtual int64_t LoadFiles(const StagingTable& table, std::span<const FileHandle> files,
                            bool replaces) = 0;
  // Drops a temporary table if it exists.
  virtual void DropTemporaryTable(const TableName& table) = 0;
  // Removes the files left by interrupted loads into tables whose names satisfy the predicate.
  virtual void RemoveFiles(const std::function<bool(const std::string& table)>& /*filter*/) {}

  // A note is a short text attached to a table, and is written without resuming the warehouse.
  virtual void PutNote(const TableName& table, const std::string& text) = 0;
  virtual std::string GetNote(const TableName& table) = 0;
  // Needed only if dropping the table does not remove its note.
  virtual void RemoveNote(const TableName& /*table*/) {}

 protected:
  // Returns a description without columns. `kind` is empty for an ordinary table.
  [[nodiscard]] sql::TargetTable MakeTableDescription(const TableName& name,
                                                      std::string_view kind) const;
  // Returns "name type, name type".
  [[nodiscard]] std::string FormatStagingColumns(const StagingTable& table) const;

 private:
  TargetInfo info_;
  Limits limits_;
  std::unique_ptr<Dialect> dialect_;
  Context context_;
  Capabilities capabilities_{.merge = true,
                             .max_parameters = 0,
                             .enforces_keys = false,
                             .supports_row_by_row_dml = false,
                             .loads_only_from_files = true};
};

using WarehouseFactory = std::function<std::unique_ptr<Warehouse>(const Context&)>;

}  // namespace tailrace::warehouse
