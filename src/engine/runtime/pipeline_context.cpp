#include "engine/runtime/pipeline_context.h"

#include <algorithm>

namespace tailrace {

void PipelineContext::Commit(std::string_view step) {
  state.checkpoint.written_at = std::max(state.checkpoint.written_at, GetWallTime());
  context.RunStep(step, [&] {
    stored ? connections.target.state().CommitTables(*stored, state.tables)
           : connections.target.state().Commit(state);
  });
  ++shared.counters.commits;
  if (stored) {
    stored = state.tables;
  } else {
    shared.committed_position =
        std::make_shared<const Position>(state.checkpoint.position.value_or(Position()));
    shared.shared_status.Update(
        [&](PipelineStatus& status) { status.checkpoint = state.checkpoint; });
  }
}

// Looks the table up by name, because the tables may have been reordered during its load.
void PipelineContext::UpdateTableStatus(const TableState& table,
                                        const std::function<void(TableStatus&)>& edit) const {
  const std::string name = table.schema->name.ToString();
  shared.shared_status.Update([&](PipelineStatus& status) {
    const auto table_status = std::ranges::find(status.tables, name, &TableStatus::source);
    if (table_status != status.tables.end()) edit(*table_status);
  });
}

void PipelineContext::ReportChanges(std::span<const int64_t> change_counts,
                                    std::span<const WriteStats> stats) const {
  for (size_t index = 0; index < change_counts.size(); ++index) {
    if (change_counts[index] == 0 && stats[index].written == 0) continue;
    shared.counters.changes += change_counts[index];
    UpdateTableStatus(state.tables[index], [&](TableStatus& table_status) {
      table_status.AddChanges(change_counts[index], stats[index]);
    });
  }
}

void PipelineContext::ReportRejects(const RejectTracker& rejects) const {
  shared.shared_status.Update([&](PipelineStatus& status) {
    for (size_t index = 0; index < state.tables.size(); ++index) {
      const auto recent = rejects.recent().find(state.tables[index].schema->id);
      status.tables[index].write_stats.rejected =
          recent != rejects.recent().end() ? recent->second : 0;
    }
  });
}

}  // namespace tailrace
