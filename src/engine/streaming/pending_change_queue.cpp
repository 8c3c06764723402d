#include "engine/streaming/pending_change_queue.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "engine/streaming/cascade_filter.h"
#include "engine/streaming/pending_change_codec.h"

namespace tailrace {
namespace {

constexpr size_t kQueuedTextBytes = size_t{512} << 10;

}  // namespace

ChangeRouter::ChangeRouter(PipelineContext& pipeline) : pipeline_(pipeline) {
  for (size_t index = 0; index < pipeline.state.tables.size(); ++index) {
    if (pipeline.state.tables[index].needs_load()) watched_.insert(index);
  }
}

std::optional<ChangeRouter::RoutedBatch> ChangeRouter::RouteBatch(const Batch& batch) {
  if (!needs_boundaries()) return std::nullopt;
  const ChangeLog& log = pipeline_.connections.log;
  const std::vector<TableState>& tables = pipeline_.state.tables;
  RoutedBatch routed{
      .to_apply = {.end = batch.end, .complete = batch.complete, .as_of = batch.as_of}};
  std::map<std::string, PendingChangeSerializer> serializers;
  const auto should_apply = [&](const auto& item, const Position& end) {
    if (!watched_.contains(item.table)) return true;
    const TableState& table = tables[item.table];
    if (!table.needs_load()) return !log.Covers(table.snapshot_position, end);
    PendingChangeSerializer& serializer = serializers[table.queue];
    serializer.Add(item, *table.schema, end);
    if (serializer.bytes() >= kQueuedTextBytes)
      routed.queued.emplace_back(table.queue, serializer.Take());
    return false;
  };

  Batch& to_apply = routed.to_apply;
  size_t change = 0;
  size_t cascade = 0;
  for (const TransactionBoundary& boundary : batch.boundaries) {
    while (change < boundary.change_count || cascade < boundary.cascade_count) {
      if (cascade < boundary.cascade_count && batch.cascades[cascade].position == change) {
        if (const CascadeEvent& next = batch.cascades[cascade++]; should_apply(next, boundary.end))
          to_apply.cascades.emplace_back(next).position = to_apply.changes.size();
      } else if (const Change& next = batch.changes[change++]; should_apply(next, boundary.end)) {
        to_apply.changes.push_back(next);
      }
    }
  }
  for (auto& [queue, serializer] : serializers) {
    if (serializer.bytes() > 0) routed.queued.emplace_back(queue, serializer.Take());
  }
  std::erase_if(watched_, [&](size_t index) {
    return batch.complete && !tables[index].needs_load() &&
           log.Covers(batch.end, tables[index].snapshot_position);
  });
  return routed;
}

void DrainQueue(PipelineContext& pipeline, const std::string& queue, std::string_view step,
                const std::function<void()>& update_state) {
  const PipelineConnections connections = pipeline.connections;
  PipelineState& state = pipeline.state;
  const auto should_apply = [&](const TableState& table, const Position& end) {
    return table.queue == queue && table.suspension_reason.empty() &&
           !connections.log.Covers(table.snapshot_position, end);
  };
  const std::vector<TableMapping> mappings = MakeTableMappings(state.tables, pipeline.options);
  std::vector<int64_t> counts(mappings.size());
  RejectTracker rejects = pipeline.ReadRejects();
  // Whole cycles are queued atomically, so these entries end at a source transaction boundary.
  const std::vector<int64_t> ids = connections.target.queues().ListIds(queue);
  ApplyTransaction transaction(pipeline.MakeApplyContext(rejects), mappings, state.checkpoint);
  AsciiColumns ascii_columns;
  Batch batch;
  for (const int64_t id : ids) {
    pipeline.context.ThrowIfStopped();
    DeserializePendingChanges(connections.target.queues().Fetch(queue, id), state.tables,
                              should_apply, batch);
    batch.complete = id == ids.back();
    if (!batch.complete && batch.bytes() < pipeline.options.memory_limit_bytes / 4) continue;
    CountChanges(batch, mappings, counts);
    WriteReplayableChanges(pipeline, mappings, std::exchange(batch, {}), ascii_columns,
                           transaction);
  }
  const std::vector<WriteStats> stats = transaction.Commit(state.checkpoint, [&] {
    for (const int64_t id : ids) connections.target.queues().Remove(queue, id);
    state.checkpoint.change_count += std::accumulate(counts.begin(), counts.end(), int64_t{0});
    update_state();
    pipeline.Commit(step);
  });
  pipeline.ReportChanges(counts, stats);
}

void CountChanges(const Batch& batch, std::span<const TableMapping> mappings,
                  std::span<int64_t> counts) {
  for (const CascadeEvent& cascade : batch.cascades) ++counts[cascade.table];
  for (const Change& change : batch.changes) {
    ++counts[change.table];
    const TableMapping& mapping = mappings[change.table];
    if (change.operation == Operation::kTruncate &&
        std::ranges::count(mappings, mapping.target, &TableMapping::target) > 1) {
      throw Error(
          ErrorKind::kTable,
          {.message = fmt::format("the table was truncated, but {} also holds other tables' rows",
                                  mapping.target.ToString()),
           .location = {.table = mapping.schema->name.ToString()},
           .hint = "run again with --recopy for all tables mapped to that target"});
    }
  }
}

}  // namespace tailrace
