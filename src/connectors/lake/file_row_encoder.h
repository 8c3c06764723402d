#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "connectors/lake/metadata.h"
#include "connectors/lake/rolling_file_writer.h"
#include "model/change/batch.h"

namespace tailrace::lake {

// Encodes one table's changes as data file rows.
class FileRowEncoder {
 public:
  FileRowEncoder(const TableSchema& table, const TableMetadata& table_metadata,
                 const RollingFileWriter& writer, size_t chunk_bytes, WallTime loaded_at);

  // Advances `sequence`, which must be even, by 2 for each row, except that an update that changes
  // the key becomes a D and an I at the next odd number. With `may_be_replay`, a feed's first
  // delivery may already have written the key, so the rows are ones in which a merge finds no
  // duplicate of it.
  void AddChange(const Change& change, int64_t& sequence, bool may_be_replay);
  std::vector<RowChunk> TakeChunks() { return std::move(chunks_); }

 private:
  // The source of one lake column.
  struct ColumnMapping {
    const Column* column = nullptr;  // Null if the source table has no column of that name.
    size_t index = 0;
    bool converts = false;
    bool checks_text = false;
  };

  [[nodiscard]] bool HasNonNullKey() const;
  void AddRow(char operation, std::span<const Cell> cells, int64_t sequence, bool is_existing_row);
  void AddValue(RowBuffer& rows, size_t column, std::span<const Cell> cells);

  const TableSchema& table_;
  const TableMetadata& table_metadata_;
  const RollingFileWriter& writer_;
  const size_t chunk_bytes_;
  const Timestamp loaded_at_;
  std::vector<ColumnMapping> column_mappings_;
  std::vector<Cell> before_;
  std::vector<Cell> after_;
  std::vector<RowChunk> chunks_;
  std::string missing_;
  std::string decoded_;
  std::string converted_;
};

}  // namespace tailrace::lake
