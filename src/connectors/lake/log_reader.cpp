#include "connectors/lake/log_reader.h"

#include <algorithm>
#include <map>

#include "connectors/lake/manifest_reader.h"
#include "connectors/lake/reader.h"

namespace tailrace::lake {
namespace {

// Snapshot number and schema version by table. Changes when a table is added, altered or reloaded.
using TableVersions = std::map<std::string, std::pair<int64_t, int64_t>>;

TableVersions GetTableVersions(const LakeMetadata& metadata) {
  TableVersions versions;
  for (const auto& [name, table_metadata] : metadata.tables)
    versions[name] = {table_metadata.snapshot, table_metadata.schema_version};
  return versions;
}

// One table's rows in one commit.
struct TableCommitCursor {
  uint32_t table;
  DataFileReader rows;
  Projection projection;
};

bool IsLater(const std::unique_ptr<TableCommitCursor>& left,
             const std::unique_ptr<TableCommitCursor>& right) {
  return left->rows.sequence() > right->rows.sequence();
}

class CommitReader final : public ChangeLogReader {
 public:
  CommitReader(std::unique_ptr<LakeClient> client, const LakeMetadata& described,
               std::span<const TableState> tables, const Position& from,
               const std::optional<Position>& until, Context context)
      : client_(std::move(client)),
        tables_(tables),
        until_(until ? ToCommitNumber(*until) : INT64_MAX),
        context_(std::move(context)),
        lake_id_(described.id),
        table_versions_(GetTableVersions(described)),
        listed_commit_(ToCommitNumber(from)) {}

  ReadResult Read(Batch& batch, const ReadLimit& limit) override {
    while (true) {
      if (cursors_.empty() && commits_.empty()) {
        if (const std::optional<ReadResult> result = PollCommits(batch, limit)) return *result;
        continue;
      }
      if (cursors_.empty()) OpenCommit(batch);
      while (!cursors_.empty() && batch.bytes() < limit.bytes) ReadChange(batch);
      batch.complete = cursors_.empty();
      if (!batch.complete || limit.stop_at_commit || batch.bytes() >= limit.bytes ||
          Clock::now() >= limit.deadline)
        return {};
    }
  }

  // A lake retains all commits, so there is nothing to release.
  void Acknowledge(const Position& /*durable*/) override {}
  void Close(const Position& /*durable*/) override {}

 private:
  // Polls for commits after all listed ones were read. Returns nullopt if Read() should continue.
  std::optional<ReadResult> PollCommits(Batch& batch, const ReadLimit& limit) {
    batch.end = ToPosition(listed_commit_);
    batch.as_of = std::max(batch.as_of, listed_at_);
    if (listed_commit_ >= until_) return ReadResult{.finished = true};
    if (const Clock::time_point now = Clock::now(); now < next_poll_time_) {
      context_.Sleep(std::chrono::ceil<Duration>(std::min(next_poll_time_, limit.deadline) - now));
      if (Clock::now() >= limit.deadline) return ReadResult();
    }
    next_poll_time_ = Clock::now() + Duration(client_->location().directory ? 100 : 1000);
    const WallTime now = GetWallTime();
    const std::shared_ptr<const LakeMetadata> metadata = client_->ReloadMetadata();
    if (metadata->id != lake_id_ || metadata->commit < listed_commit_) {
      throw Error(ErrorKind::kTransient,
                  {.message = client_->location().display + " has been replaced"});
    }
    // The engine then closes this reader, unless only other tables changed.
    if (TableVersions versions = GetTableVersions(*metadata); versions != table_versions_) {
      table_versions_ = std::move(versions);
      return ReadResult{.check_catalog = true};
    }
    listed_at_ = now;
    metadata_ = metadata;
    ListNewFiles();
    return std::nullopt;
  }

  void ListNewFiles() {
    std::vector<std::vector<Manifest>> files(tables_.size());
    RunInParallel(tables_.size(), [&](size_t index) {
      const TableState& table = tables_[index];
      const TableMetadata* entity = metadata_->FindTable(table.schema->id);
      if (!table.suspension_reason.empty() || entity == nullptr) return;
      if (GetStorageFingerprint(*entity) != table.schema->storage_fingerprint)
        throw MakeTableChangedError(*table.schema);
      files[index] =
          ReadManifests(*entity, std::max(listed_commit_, ToCommitNumber(table.snapshot_position)),
                        *metadata_, *client_);
    });
    listed_commit_ = std::min(metadata_->commit, until_);
    for (uint32_t table = 0; table < files.size(); ++table) {
      for (Manifest& file : files[table]) {
        if (file.commit <= listed_commit_) commits_[file.commit][table].push_back(std::move(file));
      }
    }
  }

  void OpenCommit(Batch& batch) {
    context_.ThrowIfStopped();
    auto commit = commits_.extract(commits_.begin());
    batch.end = ToPosition(commit.key());
    for (auto& [table, files] : commit.mapped()) {
      const TableSchema& schema = *tables_[table].schema;
      const TableMetadata& table_metadata = metadata_->tables.at(schema.id);
      auto cursor = std::make_unique<TableCommitCursor>(
          table, DataFileReader(*client_, metadata_, table_metadata, std::move(files)),
          Projection(schema, table_metadata.file_schema));
      if (cursor->rows.Next()) cursors_.push_back(std::move(cursor));
    }
    std::ranges::make_heap(cursors_, IsLater);
  }

  // Merges the tables in source order, which foreign keys may require.
  void ReadChange(Batch& batch) {
    std::ranges::pop_heap(cursors_, IsLater);
    TableCommitCursor& cursor = *cursors_.back();
    DataFileReader& rows = cursor.rows;
    const auto pack = [&] { return cursor.projection.Pack(rows.cells(), batch.arena); };
    Change& change = batch.changes.emplace_back(Operation::kTruncate, cursor.table);
    const char operation = rows.operation();
    if (operation == 'D') {
      change.operation = Operation::kDelete;
      change.before = pack();
    } else if (operation != 'T') {
      change.operation = operation == 'I' ? Operation::kInsert : Operation::kUpdate;
      change.after = pack();
    }
    bool more = rows.Next();
    if (more && rows.sequence() % 2 == 1) {
      change.operation = Operation::kUpdate;
      change.after = pack();
      more = rows.Next();
    }
    if (more) {
      std::ranges::push_heap(cursors_, IsLater);
    } else {
      cursors_.pop_back();
    }
  }

  const std::unique_ptr<LakeClient> client_;
  const std::span<const TableState> tables_;
  const int64_t until_;
  const Context context_;
  const std::string lake_id_;
  TableVersions table_versions_;
  std::shared_ptr<const LakeMetadata> metadata_;
  int64_t listed_commit_;  // The files up to this commit have been read, or are in commits_.
  WallTime listed_at_;
  Clock::time_point next_poll_time_;
  std::map<int64_t, std::map<uint32_t, std::vector<Manifest>>> commits_;
  std::vector<std::unique_ptr<TableCommitCursor>> cursors_;  // A min-heap by sequence number.
};

}  // namespace

std::unique_ptr<ChangeLogReader> ReadCommits(std::unique_ptr<LakeClient> client,
                                             const LakeMetadata& described,
                                             std::span<const TableState> tables,
                                             const Position& from,
                                             const std::optional<Position>& until,
                                             const Context& context) {
  return std::make_unique<CommitReader>(std::move(client), described, tables, from, until, context);
}

}  // namespace tailrace::lake
