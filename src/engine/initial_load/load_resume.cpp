#include "engine/initial_load/load_resume.h"

#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "common/map_to_vector.h"
#include "engine/initial_load/parallel_scanner.h"
#include "engine/streaming/pending_change_codec.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

constexpr size_t kKeysPerQuery = 500;

// Adds a key-only row to `keys` for each changed key. The result is as for RefreshChangedRows().
std::string FindChangedKeys(PipelineContext& pipeline, const TableState& table,
                            const Position& until, Batch& keys) {
  const PipelineConnections connections = pipeline.connections;
  const TableSchema& schema = *table.schema;
  const auto is_between_snapshots = [&](const TableState& /*table*/, const Position& end) {
    return !connections.log.Covers(table.load_progress.snapshot_position, end) &&
           connections.log.Covers(until, end);
  };
  absl::flat_hash_set<std::string> seen;
  std::vector<Cell> key(schema.columns.size());
  const auto add = [&](std::string_view bytes, std::span<const Cell> cells) {
    if (!seen.emplace(bytes).second) return;
    for (const size_t column : schema.key) key[column] = cells[column];
    keys.changes.push_back({.operation = Operation::kInsert, .after = Row::Pack(key, keys.arena)});
  };
  ChangeDecoder cells(schema);
  for (const int64_t id : connections.target.queues().ListIds(table.queue)) {
    Batch batch;
    DeserializePendingChanges(connections.target.queues().Fetch(table.queue, id), {&table, 1},
                              is_between_snapshots, batch);
    if (batch.empty()) continue;
    if (schema.key.empty() || schema.has_unenforced_key())
      return "it has changed, and has no key of its own";
    if (!batch.cascades.empty()) return "the log lacks some of its changed rows";
    for (const Change& change : batch.changes) {
      if (change.operation == Operation::kTruncate) return "the table has been truncated";
      cells.Read(change);
      if (change.operation != Operation::kInsert) add(cells.GetOldKey(), cells.before());
      if (change.operation != Operation::kDelete) add(cells.GetNewKey(), cells.after());
    }
    if (keys.bytes() > pipeline.options.memory_limit_bytes / 2)
      return "the changed keys do not fit in --memory";
  }
  return {};
}

}  // namespace

std::string RefreshChangedRows(PipelineContext& pipeline, TableState& table,
                               const TableMapping& mapping, Snapshot& snapshot) {
  const ConnectionLease lease = pipeline.AcquireConnection();
  if (!pipeline.connections.target.Inspect({&mapping, 1})[0].exists)
    return "the rows loaded so far no longer exist";
  Batch keys{.from_snapshot = true};
  std::string reason = FindChangedKeys(pipeline, table, snapshot.position(), keys);
  if (!reason.empty()) return reason;
  RejectTracker rejects = pipeline.ReadRejects();
  if (!keys.empty() && rejects.HasRejects(table.schema->id))
    return "the table has changed, and has rejects";

  std::vector<TableMapping> mappings{mapping, mapping};
  mappings[0].load_mode = LoadMode::kDelete;
  mappings[0].streams_changes = false;
  ApplyTransaction transaction(pipeline.MakeApplyContext(rejects), mappings,
                               pipeline.state.checkpoint);
  transaction.Write(keys, WriteMode::kLoad);
  int64_t rows = table.rows_copied;
  for (const auto changes : keys.changes | std::views::chunk(kKeysPerQuery)) {
    const std::vector<Row> key_rows = MapToVector(changes, &Change::after);
    const ScanRequest scan{.table = table.schema,
                           .condition = snapshot.MakeKeyPredicate(*table.schema, key_rows),
                           .up_to = table.load_progress.up_to()};
    ParallelScanner(snapshot, scan, /*jobs=*/1, pipeline.options.memory_limit_bytes / 2)
        .ScanInOrder(/*large=*/false, [&](Batch& batch) {
          for (Change& change : batch.changes) change.table = 1;
          transaction.Write(batch, WriteMode::kLoad);
          rows += std::ssize(batch.changes);
        });
  }
  if (transaction.rollback_only()) {
    pipeline.connections.target.Abort();
    return "one of the changed rows was rejected";
  }
  transaction.Commit(pipeline.state.checkpoint, [&] {
    pipeline.shared.counters.rows_copied += rows - table.rows_copied;
    table.rows_copied = rows - transaction.stats()[0].deleted;
    table.load_progress.snapshot_position = snapshot.position();
    table.load_progress.version = pipeline.state.checkpoint.version;
    pipeline.Commit("part");
  });
  return {};
}

}  // namespace tailrace
