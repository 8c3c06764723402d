#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "connectors/lake/client.h"
#include "connectors/lake/formats.h"

namespace tailrace::lake {

// Returns, in order, the manifests of the table's files committed after `after_commit`.
std::vector<Manifest> ReadManifests(const TableMetadata& table_metadata, int64_t after_commit,
                                    const LakeMetadata& metadata, const LakeClient& client);

// Reads the rows of a table's `files` in order, using the current schema. Verifies each file's size
// and checksum before reading from it.
class DataFileReader {
 public:
  // `client` must outlive the reader.
  DataFileReader(const LakeClient& client, std::shared_ptr<const LakeMetadata> metadata,
                 const TableMetadata& table_metadata, std::vector<Manifest> files);

  bool Next();

  // A snapshot row has operation 'I' and sequence 0.
  [[nodiscard]] char operation() const { return operation_; }
  [[nodiscard]] int64_t sequence() const { return sequence_; }
  // Cells missing from the row image are absent.
  [[nodiscard]] std::span<const Cell> cells() const {
    return std::span(cells_).first(file_schema_.columns.size());
  }

 private:
  void OpenFile(const Manifest& manifest);
  bool DecodeRow(const Manifest& manifest);

  const LakeClient& client_;
  const std::shared_ptr<const LakeMetadata> metadata_;
  const FileSchema& file_schema_;
  const std::vector<Field> columns_;
  const std::vector<Manifest> files_;
  size_t file_index_ = 0;
  std::optional<FileHandle> file_;
  std::unique_ptr<FileDecoder> decoder_;
  int64_t row_count_ = 0;
  std::vector<Cell> cells_;
  char operation_ = 'I';
  int64_t sequence_ = 0;
};

}  // namespace tailrace::lake
