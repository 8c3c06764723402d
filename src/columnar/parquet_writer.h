#pragma once

#include <memory>

#include "columnar/batch_builder.h"
#include "common/file_handle.h"

namespace tailrace::columnar {

// Writes a short-lived Parquet file that is read once, so it uses Snappy and omits statistics.
class ParquetWriter {
 public:
  explicit ParquetWriter(const FileHandle& file);
  ~ParquetWriter();

  // Moves the rows of `rows` into a new row group.
  void AddRowGroup(BatchBuilder& rows);
  // Requires at least one row group.
  void Close();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace tailrace::columnar
