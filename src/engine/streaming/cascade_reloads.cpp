#include "engine/streaming/cascade_reloads.h"

#include <algorithm>

namespace tailrace {
namespace {

constexpr std::chrono::seconds kMinReloadPause(3);

}  // namespace

bool StartCascadeReloads(PipelineContext& pipeline, const PipelinePlan& pipeline_plan) {
  std::map<std::string, CascadeReload>& reloads = pipeline.run_state.cascade_reloads;
  const Clock::time_point now = Clock::now();
  const auto is_suspended = [&](const TableState& table) {
    return NeedsReload(table) && !pipeline_plan.suspended.contains(table.schema->id);
  };
  bool is_due = false;
  for (const TableState& table : pipeline.state.tables) {
    const auto last = reloads.find(table.schema->id);
    if (last != reloads.end() && !last->second.next_allowed_at && !table.needs_load()) {
      last->second.next_allowed_at =
          now + std::max<Clock::duration>(kMinReloadPause, now - last->second.started_at);
    }
    is_due = is_due || (is_suspended(table) && (pipeline.options.once || last == reloads.end() ||
                                                now >= last->second.next_allowed_at));
  }
  if (!is_due) return false;
  for (TableState& table : pipeline.state.tables) {
    if (pipeline.options.once && reloads.contains(table.schema->id) &&
        table.suspension_reason.empty())
      table.suspension_reason =
          FormatReloadReason("a change to another table that was reloaded with it");
    if (is_suspended(table)) reloads[table.schema->id] = {.started_at = now};
  }
  return true;
}

Position GetLatestPosition(const PipelineContext& pipeline) {
  Position latest = pipeline.state.checkpoint.position.value_or(Position());
  for (const TableState& table : pipeline.state.tables) {
    if (pipeline.run_state.cascade_reloads.contains(table.schema->id) &&
        !pipeline.connections.log.Covers(latest, table.snapshot_position))
      latest = table.snapshot_position;
  }
  return latest;
}

}  // namespace tailrace
