#pragma once

#include <future>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "connectors/lake/lake.h"
#include "connectors/lake/rolling_file_writer.h"

namespace tailrace::lake {

// Writes the data files of one lake transaction.
class LakeBatchWriter {
 public:
  LakeBatchWriter(const LakeClient& client, LakeTransaction& transaction,
                  const TargetOptions& options);

  void PrepareTable(const TableMapping& mapping, LoadMode load_mode);
  void AlterTable(const TableMapping& mapping);
  // Buffers none of `batch` if it throws a row Error.
  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                WallTime loaded_at);

  // Stages the buffered rows. UpdateMetadata() then records all files with their source positions.
  void Finish();
  void UpdateMetadata(LakeMetadata& metadata,
                      const std::function<Position(const Manifest&)>& get_position) const;

  // Whether a new snapshot has expired earlier ones: see RemoveExpiredSnapshots().
  [[nodiscard]] bool expires_snapshots() const { return expires_snapshots_; }

 private:
  // A file writer, and the rows buffered for its next row group.
  struct RowGroupBuffer {
    RollingFileWriter writer;
    std::vector<RowChunk> chunks;
    size_t bytes = 0;
    std::vector<PendingFile> files;
  };

  struct Table {
    TableMetadata table_metadata;
    std::unique_ptr<RowGroupBuffer> snapshot;
    std::unique_ptr<RowGroupBuffer> changes;
    bool has_schema_mismatch = false;  // The table changed after inspection.
  };

  Table& GetTable(const TableName& name);
  RowGroupBuffer& GetBuffer(Table& table, bool is_change_file);
  void AddChunk(RowGroupBuffer& buffer, RowChunk chunk);
  void Flush(RowGroupBuffer& buffer);
  void MarkEmptySnapshot(Table& table);

  const LakeClient& client_;
  LakeTransaction& transaction_;
  const TargetOptions& options_;
  const size_t row_group_bytes_;
  int64_t sequence_;
  std::map<std::string, Table> tables_;
  std::vector<RowGroupBuffer*> buffers_;  // Of all tables.
  size_t buffered_bytes_ = 0;
  bool expires_snapshots_ = false;
  std::future<void> pending_write_;  // Writes the previous row group while the next is buffered.
};

}  // namespace tailrace::lake
