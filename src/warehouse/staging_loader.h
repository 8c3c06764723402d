#pragma once

#include <optional>
#include <vector>

#include "columnar/parquet_writer.h"
#include "warehouse/warehouse.h"

namespace tailrace::warehouse {

// Loads one transaction's rows into a staging table through Parquet files.
class StagingLoader {
 public:
  // `file_rows` is the maximum rows per file, or 0 for no limit.
  StagingLoader(Warehouse& warehouse, StagingTable table, size_t file_rows = 0)
      : warehouse_(warehouse), table_(std::move(table)), file_rows_(file_rows) {}

  [[nodiscard]] const TableName& name() const { return table_.name; }
  [[nodiscard]] int64_t row_count() const { return row_count_; }
  [[nodiscard]] bool reached_load_limit() const { return load_count_ >= warehouse_.limits().loads; }

  // Append a value for each field, then call EndRow().
  columnar::BatchBuilder& row() { return batch_; }
  void EndRow();
  // Writes the buffered rows to a local file.
  void Spill();
  // Loads all rows into the staging table.
  void Flush();
  // Discards all rows, including an incomplete one, for the next transaction.
  void Reset();

 private:
  void EndFile();
  void LoadFiles();

  Warehouse& warehouse_;
  const StagingTable table_;
  const size_t file_rows_;
  columnar::BatchBuilder batch_{table_.fields};
  std::optional<columnar::ParquetWriter> writer_;  // Writes the last of `files_`.
  std::vector<FileHandle> files_;
  int64_t row_count_ = 0;
  int64_t spilled_rows_ = 0;
  int64_t rows_in_closed_files_ = 0;
  int64_t loaded_rows_ = 0;
  int load_count_ = 0;
};

}  // namespace tailrace::warehouse
