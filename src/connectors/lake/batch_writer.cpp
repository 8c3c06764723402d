#include "connectors/lake/batch_writer.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <utility>

#include "connectors/lake/exclusion_audit.h"
#include "connectors/lake/file_row_encoder.h"
#include "connectors/lake/paths.h"
#include "connectors/lake/schema_compatibility.h"
#include "engine/connector_support/append_only_target.h"

namespace tailrace::lake {
namespace {

constexpr size_t kMaxRowGroupBytes = size_t{128} << 20;
constexpr size_t kChunksPerRowGroup = 8;

}  // namespace

LakeBatchWriter::LakeBatchWriter(const LakeClient& client, LakeTransaction& transaction,
                                 const TargetOptions& options)
    : client_(client),
      transaction_(transaction),
      options_(options),
      row_group_bytes_(std::min(
          {options.files.max_file_bytes / 4, options.memory_limit_bytes / 16, kMaxRowGroupBytes})),
      sequence_(transaction.GetMetadata().sequence) {}

void LakeBatchWriter::PrepareTable(const TableMapping& mapping, LoadMode load_mode) {
  Table& table = GetTable(mapping.target);
  TableMetadata& table_metadata = table.table_metadata;
  if (table.snapshot) return;
  FileSchema file_schema = MakeSnapshotSchema(mapping);
  const bool keeps_rows = table_metadata.snapshot > 0 && !ClearsRows(load_mode);
  const bool is_compatible = keeps_rows && FindSchemaMismatch(file_schema, table_metadata).empty();
  if (keeps_rows && table_metadata.estimated_rows > 0) {
    // Another source table with this target may still truncate it.
    table.has_schema_mismatch = table.has_schema_mismatch || !is_compatible;
    return;
  }
  const ColumnFilter& filter = mapping.schema->filter;
  const int64_t expired_snapshot = mapping.may_discard_history
                                       ? FindLastSnapshotToExpire(table_metadata, filter, client_)
                                       : table_metadata.expired_snapshot;
  if (is_compatible && expired_snapshot == 0 &&
      FindDirectoryKeyConflict(file_schema, table_metadata).empty())
    return;
  table.has_schema_mismatch = false;
  expires_snapshots_ = expires_snapshots_ || expired_snapshot > 0;
  const int64_t version =
      table_metadata.schema_version + (file_schema == table_metadata.file_schema ? 0 : 1);
  table_metadata = {.table = mapping.target,
                    .file_schema = std::move(file_schema),
                    .schema_version = version,
                    .snapshot = table_metadata.snapshot + 1,
                    .audited_filter = mapping.may_discard_history ? filter.ToString() : "",
                    .expired_snapshot = expired_snapshot};
  GetBuffer(table, /*is_change_file=*/false);
}

void LakeBatchWriter::AlterTable(const TableMapping& mapping) {
  if (mapping.schema_change->reloads) return;
  Table& table = GetTable(mapping.target);
  // An empty file publishes the new schema version to readers.
  if (ApplySchemaChange(mapping, table.table_metadata)) GetBuffer(table, /*is_change_file=*/true);
}

std::vector<WriteStats> LakeBatchWriter::Write(std::span<const TableMapping> mappings,
                                               const Batch& batch, WallTime loaded_at) {
  struct TableEncodeState {
    TableMetadata& metadata;
    RowGroupBuffer& buffer;
    FileRowEncoder encoder;
  };
  const Clock::time_point start_time = Clock::now();
  std::vector<std::unique_ptr<TableEncodeState>> states(mappings.size());
  std::vector<WriteStats> stats(mappings.size());
  for (const Change& change : batch.changes) {
    const TableMapping& mapping = mappings[change.table];
    std::unique_ptr<TableEncodeState>& state = states[change.table];
    if (!state) {
      Table& table = GetTable(mapping.target);
      TableMetadata& metadata = table.table_metadata;
      if (metadata.snapshot == 0 || table.has_schema_mismatch)
        throw MakeWriteConflictError(GetTableResource(mapping.target.ToString()));
      if (mapping.rejects_duplicate_keys && metadata.unenforced_key_from == 0)
        metadata.unenforced_key_from = sequence_ + 1;
      RowGroupBuffer& buffer = GetBuffer(table, !batch.from_snapshot || metadata.has_changes);
      state = std::make_unique<TableEncodeState>(
          metadata, buffer,
          FileRowEncoder(*mapping.schema, metadata, buffer.writer,
                         row_group_bytes_ / kChunksPerRowGroup, loaded_at));
    }
    const bool may_be_replay = state->metadata.unenforced_key_from != 0 && !batch.from_snapshot &&
                               !mapping.rejects_duplicate_keys;
    state->encoder.AddChange(change, sequence_, may_be_replay);
    ++stats[change.table].written;
  }
  for (size_t index = 0; index < mappings.size(); ++index) {
    if (!states[index]) continue;
    for (RowChunk& chunk : states[index]->encoder.TakeChunks())
      AddChunk(states[index]->buffer, std::move(chunk));
    if (batch.from_snapshot) stats[index].inserted = stats[index].written;
  }
  RecordBulkLoad(stats, SecondsSince(start_time));
  for (const Change& change : batch.changes) {
    int64_t& rows = states[change.table]->metadata.estimated_rows;
    if (change.operation == Operation::kTruncate) rows = 0;
    if (change.operation == Operation::kInsert ||
        (change.operation == Operation::kUpdate && rows == 0))
      ++rows;
  }
  return stats;
}

void LakeBatchWriter::Finish() {
  if (pending_write_.valid()) pending_write_.get();
  for (auto& [name, table] : tables_) MarkEmptySnapshot(table);
  RunInParallel(buffers_.size(), [&](size_t index) {
    RowGroupBuffer& buffer = *buffers_[index];
    if (!buffer.chunks.empty()) buffer.writer.AddRowGroup(std::exchange(buffer.chunks, {}));
    buffer.files = buffer.writer.Finish();
  });
}

void LakeBatchWriter::UpdateMetadata(
    LakeMetadata& metadata, const std::function<Position(const Manifest&)>& get_position) const {
  if (buffers_.empty()) return;
  ++metadata.commit;
  // Strictly increasing, so that file names stay unique if the clock goes backwards.
  metadata.commit_time =
      std::max(GetWallTime(), metadata.commit_time + std::chrono::microseconds(1));
  metadata.sequence = std::max(metadata.sequence, sequence_ + 2);
  for (const auto& [name, table] : tables_) {
    TableMetadata& table_metadata = metadata.tables[name] = table.table_metadata;
    const std::string key_prefix = ChooseDirectoryKeyPrefix(table_metadata.ListColumnNames());
    for (const RowGroupBuffer* buffer : {table.snapshot.get(), table.changes.get()}) {
      for (size_t part = 0; buffer != nullptr && part < buffer->files.size(); ++part) {
        Manifest& manifest = metadata.pending_files.emplace_back(buffer->files[part]).manifest;
        manifest.file =
            (manifest.is_change_file
                 ? MakeChangesPath(name, key_prefix, metadata.commit_time,
                                   static_cast<int64_t>(part))
                 : MakeSnapshotPath(name, key_prefix, metadata.commit_time, table_metadata.snapshot,
                                    table_metadata.file_count)) +
            table_metadata.file_schema.GetExtension();
        manifest.timestamp = fmt::format("{:%FT%T}Z", metadata.commit_time);
        manifest.schema_version = table_metadata.schema_version;
        manifest.snapshot = table_metadata.snapshot;
        manifest.position = get_position(manifest);
        manifest.commit = table_metadata.last_commit = metadata.commit;
        manifest.index = table_metadata.file_count++;
        manifest.previous_file = std::exchange(table_metadata.last_file, manifest.file);
      }
    }
  }
}

LakeBatchWriter::Table& LakeBatchWriter::GetTable(const TableName& name) {
  const std::string entity = MakeEntityName(name);
  const auto [table, is_new] = tables_.try_emplace(entity);
  if (!is_new) return table->second;
  transaction_.GuardRevision(GetTableResource(entity));
  if (const TableMetadata* stored = transaction_.GetMetadata().FindTable(entity))
    table->second.table_metadata = *stored;
  return table->second;
}

LakeBatchWriter::RowGroupBuffer& LakeBatchWriter::GetBuffer(Table& table, bool is_change_file) {
  std::unique_ptr<RowGroupBuffer>& buffer = is_change_file ? table.changes : table.snapshot;
  if (!buffer) {
    buffer = std::make_unique<RowGroupBuffer>(
        RollingFileWriter(transaction_, options_.files, MakeEntityName(table.table_metadata.table),
                          table.table_metadata.file_schema, is_change_file));
    buffers_.push_back(buffer.get());
  }
  table.table_metadata.has_changes = table.table_metadata.has_changes || is_change_file;
  return *buffer;
}

void LakeBatchWriter::AddChunk(RowGroupBuffer& buffer, RowChunk chunk) {
  const size_t bytes = chunk.rows->bytes();
  if (buffer.bytes + bytes > row_group_bytes_) Flush(buffer);
  buffer.chunks.push_back(std::move(chunk));
  buffer.bytes += bytes;
  buffered_bytes_ += bytes;
  if (buffered_bytes_ <= options_.memory_limit_bytes / 8) return;
  RowGroupBuffer* largest = &buffer;
  for (RowGroupBuffer* other : buffers_) {
    if (other->bytes > largest->bytes) largest = other;
  }
  Flush(*largest);
}

void LakeBatchWriter::Flush(RowGroupBuffer& buffer) {
  if (buffer.chunks.empty()) return;
  if (pending_write_.valid()) pending_write_.get();
  buffered_bytes_ -= std::exchange(buffer.bytes, 0);
  pending_write_ =
      std::async(std::launch::async,
                 [&writer = buffer.writer, chunks = std::exchange(buffer.chunks, {})]() mutable {
                   writer.AddRowGroup(std::exchange(chunks, {}));
                 });
}

// Writes a truncate row for an empty snapshot. Otherwise a reader of only the data files would use
// the previous snapshot.
void LakeBatchWriter::MarkEmptySnapshot(Table& table) {
  const TableMetadata& table_metadata = table.table_metadata;
  if (table_metadata.snapshot < 2 || table_metadata.file_count > 0 ||
      table_metadata.estimated_rows > 0 || table.changes)
    return;
  const TableSchema schema = ToTableSchema(table_metadata.file_schema);
  RowGroupBuffer& buffer = GetBuffer(table, /*is_change_file=*/true);
  FileRowEncoder encoder(schema, table_metadata, buffer.writer, row_group_bytes_, GetWallTime());
  encoder.AddChange({.operation = Operation::kTruncate}, sequence_, /*may_be_replay=*/false);
  buffer.chunks = encoder.TakeChunks();
}

}  // namespace tailrace::lake
