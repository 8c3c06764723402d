#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/strings.h"
#include "connectors/lake/client.h"
#include "model/spi/source.h"

namespace tailrace::lake {

// A lake position is a commit number.
inline constexpr const char* kStream = "lake";
inline Position ToPosition(int64_t commit) { return {{kStream, std::to_string(commit)}}; }
inline int64_t ToCommitNumber(const Position& position) {
  const auto found = position.find(kStream);
  return found != position.end() ? ToNumber<int64_t>(found->second).value_or(0) : 0;
}

// A listed table's id is its entity name, and its storage fingerprint is the snapshot number.
inline std::string GetStorageFingerprint(const TableMetadata& table_metadata) {
  return std::to_string(table_metadata.snapshot);
}

// Returns the transient Error for a table that was altered or reloaded after it was listed.
inline Error MakeTableChangedError(const TableSchema& table) {
  return {ErrorKind::kTransient,
          Diagnostic{.message = "the table has just been altered or reloaded in the lake",
                     .location = {.table = table.name.ToString()}}};
}

// Selects a table's columns from the rows of a lake table.
class Projection {
 public:
  // Throws a transient Error if a column of `table` is missing from `file_schema` or has another
  // type.
  Projection(const TableSchema& table, const FileSchema& file_schema)
      : cells_(table.columns.size()) {
    for (const Column& column : table.columns) {
      const Field* field = file_schema.Find(column.name);
      if (field == nullptr || field->type != column.type) throw MakeTableChangedError(table);
      columns_.push_back(file_schema.FindIndex(column.name));
    }
  }

  Row Pack(std::span<const Cell> cells, Arena& arena) {
    for (size_t column = 0; column < columns_.size(); ++column)
      cells_[column] = cells[columns_[column]];
    return Row::Pack(cells_, arena);
  }

 private:
  std::vector<size_t> columns_;
  std::vector<Cell> cells_;
};

// Returns a snapshot of the tables as of `metadata`. Defined in merge_on_read.cpp.
std::unique_ptr<Snapshot> OpenLakeSnapshot(std::unique_ptr<LakeClient> client,
                                           std::shared_ptr<const LakeMetadata> metadata,
                                           size_t memory_limit_bytes, const Context& context);

}  // namespace tailrace::lake
