#include <fmt/format.h>

#include <algorithm>

#include "connectors/lake/lake.h"
#include "connectors/lake/log_reader.h"
#include "connectors/lake/paths.h"
#include "connectors/lake/reader.h"
#include "connectors/lake/state_store.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::lake {
namespace {

// State shared by LakeSource and LakeLog.
struct LakeSourceContext {
  LakeClient client;  // Caches the metadata of the last table listing.
  size_t memory_limit_bytes;
  Context context;

  // Each reader gets its own connection, because it may run on another thread.
  [[nodiscard]] std::unique_ptr<LakeClient> Connect() const {
    return std::make_unique<LakeClient>(client.location(), context);
  }
};

class LakeLog final : public ChangeLog {
 public:
  explicit LakeLog(const LakeSourceContext& lake) : lake_(lake), polling_client_(lake.Connect()) {}

  Diagnostics Check(const std::optional<Position>& position,
                    std::span<const Position> ahead) override {
    if (!position) return {};
    int64_t max_commit = ToCommitNumber(*position);
    for (const Position& later : ahead) max_commit = std::max(max_commit, ToCommitNumber(later));
    if (max_commit <= ToCommitNumber(GetCurrentPosition())) return {};
    return {{.message = fmt::format("{} is older than the position stored in the target",
                                    polling_client_->location().display),
             .hint = kReinitializeHint,
             .code = ErrorCode::kLogGap}};
  }

  // Change files identify rows only by the key that the table was written with.
  Diagnostics CheckTable(const TableSchema& table) override {
    const TableMetadata* table_metadata = lake_.client.metadata()->FindTable(table.id);
    if (table_metadata == nullptr || table_metadata->file_schema.key.empty() ||
        std::ranges::is_permutation(table.GetColumnNames(table.key),
                                    table_metadata->file_schema.key))
      return {};
    return {{.message = fmt::format("the lake identifies its rows by {}",
                                    Join(table_metadata->file_schema.key)),
             .hint = "copy those columns, and give no other --key"}};
  }

  LogContinuity CheckContinuity(const TableSchema& stored) override {
    const TableMetadata* table_metadata = lake_.client.metadata()->FindTable(stored.id);
    if (table_metadata == nullptr ||
        GetStorageFingerprint(*table_metadata) == stored.storage_fingerprint)
      return {};
    return {LogContinuity::Status::kMissedRows, "the table has a new snapshot in the lake"};
  }

  // Within a snapshot, columns keep their names, and older rows have NULL in new ones.
  SchemaEvolution TraceSchemaChanges(const TableState& stored, const TableSchema& current,
                                     const std::optional<Position>& /*from*/) override {
    const TableSchema& before = *stored.schema;
    SchemaEvolution evolution{.until = ToPosition(lake_.client.metadata()->commit),
                              .reload_reason = CheckContinuity(before).reason};
    for (const Column& column : current.columns) {
      if (before.HasColumn(column.name) || before.excluded_column_ids.contains(column.name)) {
        evolution.previous_column_names[column.name] = column.name;
      } else {
        evolution.backfill_values.emplace_back(column.name, std::nullopt);
      }
    }
    return evolution;
  }

  bool Publish(std::span<const TableState> /*tables*/) override { return false; }

  std::unique_ptr<Snapshot> Start(std::span<const SchemaPtr> tables,
                                  const Context& context) override {
    return MakeSnapshotFactory(tables)(context);
  }

  SnapshotFactory MakeSnapshotFactory(std::span<const SchemaPtr> /*tables*/) override {
    return [location = polling_client_->location(),
            memory_limit_bytes = lake_.memory_limit_bytes](const Context& context) {
      auto client = std::make_unique<LakeClient>(location, context);
      const std::shared_ptr<const LakeMetadata> metadata = client->ReloadMetadata();
      return OpenLakeSnapshot(std::move(client), metadata, memory_limit_bytes, context);
    };
  }

  [[nodiscard]] bool Covers(const Position& position, const Position& other) const override {
    return ToCommitNumber(position) >= ToCommitNumber(other);
  }

  Position GetCurrentPosition() override {
    return ToPosition(polling_client_->ReloadMetadata()->commit);
  }

  std::unique_ptr<ChangeLogReader> Read(std::span<const TableState> tables, const Position& from,
                                        const std::optional<Position>& until) override {
    return ReadCommits(lake_.Connect(), *lake_.client.metadata(), tables, from, until,
                       lake_.context);
  }

  std::optional<int64_t> GetRetainedBytes() override { return std::nullopt; }
  void Drop() override {}

 private:
  const LakeSourceContext& lake_;
  const std::unique_ptr<LakeClient> polling_client_;
};

class LakeSource final : public Source {
 public:
  LakeSource(const stores::Location& location, size_t memory_limit_bytes, const Context& context)
      : lake_{{location, context}, memory_limit_bytes, context},
        info_{.identity = "lake " + lake_.client.ReloadMetadata()->id,
              .instance = location.instance,
              .display_name = location.display,
              .default_schema = kDefaultSchema} {
    if (lake_.client.metadata()->generation > 0) return;
    ThrowIfAnyError({{.message = fmt::format("there is no lake at {}, since it has no {}",
                                             location.display, kMetadataPath),
                      .hint = "specify the directory that a sync or copy has written to",
                      .code = ErrorCode::kFileAccess}});
  }

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  // Omits unenforced keys, which only change replication needs.
  std::vector<SourceTable> List() override {
    std::vector<SourceTable> tables = Describe({});
    for (SourceTable& table : tables) {
      if (!std::exchange(table.schema.unenforced_key_reason, {}).empty()) table.schema.key.clear();
    }
    return tables;
  }

  std::vector<SourceTable> Describe(const Subscription& /*subscription*/) override {
    std::vector<SourceTable> tables;
    for (const auto& [name, table_metadata] : lake_.client.ReloadMetadata()->tables) {
      TableSchema& table = tables.emplace_back(ToTableSchema(table_metadata.file_schema)).schema;
      table.id = name;
      table.name = table_metadata.table;
      table.storage_fingerprint = GetStorageFingerprint(table_metadata);
      table.estimated_rows = table_metadata.estimated_rows;
      if (!table.key.empty())
        table.full_row_image_hint =
            "replicate from the database itself, since a lake's changes may be missing values";
    }
    return tables;
  }

  Diagnostics Check(const ScanRequest& scan) override {
    if (scan.condition.empty()) return {};
    return {{.message = "a lake has no SQL for --where",
             .hint = "remove the option, or copy the table into a database first"}};
  }

  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    return OpenLakeSnapshot(lake_.Connect(), lake_.client.ReloadMetadata(),
                            lake_.memory_limit_bytes, lake_.context);
  }

  std::unique_ptr<ChangeLog> OpenLog(const Subscription& /*subscription*/) override {
    return std::make_unique<LakeLog>(lake_);
  }

  std::vector<PipelineState> ListInboundPipelines() override {
    std::vector<PipelineState> states;
    for (const auto& [name, stored] : lake_.client.ReloadMetadata()->pipelines) {
      if (stored.revision > 0 && !IsCopyRecord(name))
        states.push_back(LakeStateStore::ParseState(name, stored));
    }
    return states;
  }

 private:
  LakeSourceContext lake_;
  const SourceInfo info_;
};

}  // namespace

std::unique_ptr<Source> OpenSource(const stores::Location& location, size_t memory_limit_bytes,
                                   const Context& context) {
  return std::make_unique<LakeSource>(location, memory_limit_bytes, context);
}

}  // namespace tailrace::lake
