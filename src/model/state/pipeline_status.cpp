#include "model/state/pipeline_status.h"

#include <algorithm>

#include "common/strings.h"

namespace tailrace {

void TableStatus::AddChanges(int64_t count, const WriteStats& stats) {
  change_count += count;
  collapsed_row_count += stats.written + stats.discarded + stats.rejected;
  write_stats += stats;
}

std::optional<double> PipelineStatus::GetLagSeconds(WallTime now) const {
  // An idle source reports its time only every second.
  constexpr std::chrono::seconds kSourcePollAllowance(2);
  if (!checkpoint.position || std::ranges::any_of(tables, &TableStatus::needs_load))
    return std::nullopt;
  // Between the checkpoints of an idle pipeline the lag does not grow.
  const bool alive = running && retry_error.empty();
  WallTime reference = now;
  if (alive && as_of_is_live) {
    reference -= kSourcePollAllowance;
  } else if (alive && now - checkpoint.written_at < kHeartbeatInterval + std::chrono::seconds(5)) {
    reference = checkpoint.written_at;
  }
  const std::chrono::duration<double> lag =
      std::max(reference, checkpoint.written_at) - checkpoint.as_of;
  return std::max(lag.count(), 0.0);
}

std::string PipelineStatus::FormatPosition() const {
  if (!checkpoint.position) return "none yet";
  Position streams = *checkpoint.position;
  std::erase_if(streams, [](const auto& entry) { return entry.first.starts_with('#'); });
  std::vector<std::string> parts;
  for (const auto& [stream, token] : streams)
    parts.push_back(streams.size() == 1 ? token : Join({stream, token}, "="));
  return Join(parts);
}

int64_t PipelineStatus::CountRejected() const {
  int64_t rejected = malformed_message_count;
  for (const TableStatus& table : tables) rejected += table.write_stats.rejected;
  return rejected;
}

PipelineStatus MakePipelineStatus(const PipelineState& state) {
  PipelineStatus status{.name = state.name,
                        .id = state.definition.id,
                        .source = state.definition.source,
                        .checkpoint = state.checkpoint,
                        .last_error = state.definition.last_error};
  for (const TableState& table : state.tables) {
    status.tables.push_back({.source = table.schema->name.ToString(),
                             .target = table.target.ToString(),
                             .phase = table.phase,
                             .rows_copied = table.rows_copied,
                             .suspension_reason = table.suspension_reason,
                             .dropped = table.dropped,
                             .estimated_rows = table.schema->estimated_rows});
  }
  for (const SkippedTable& table : state.definition.skipped_tables) {
    status.tables.push_back({.source = table.source.ToString(),
                             .target = table.target.ToString(),
                             .suspension_reason = table.reason});
  }
  return status;
}

}  // namespace tailrace
