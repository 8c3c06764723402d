#include "engine/runtime/plan_logging.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/strings.h"

namespace tailrace {

void LogPlans(const PipelinePlan& pipeline_plan, RunState& run_state, Logger& log) {
  const auto is_first_occurrence = [&](const std::string& line) {
    return run_state.logged_messages.insert(line).second;
  };
  const auto warn = [&](const std::string& line) {
    if (is_first_occurrence(line)) log.Warn(line);
  };
  for (const auto& [name, action_plan] : pipeline_plan.plans) {
    if (!action_plan.plan) continue;
    const TablePlan& plan = *action_plan.plan;
    run_state.plans[name] = plan;
    std::vector<std::string> parts;
    for (const TablePlan::ExplainLine& line : plan.GetExplainLines()) {
      parts.push_back(fmt::format("{} {} ({})", line.subject, line.choice, line.reason));
    }
    const std::string prefix =
        fmt::format("{} -> {}: ", name.ToString(), action_plan.target.ToString());
    if (!is_first_occurrence(prefix + Join(parts, "; "))) continue;
    log.Info(prefix + action_plan.action + "; " + Join(parts, "; "));
    for (const std::string& note : plan.notes) log.Info(prefix + note);
    for (const std::string& warning : plan.warnings) warn(name.ToString() + ": " + warning);
  }
  for (const std::string& note : pipeline_plan.notes) {
    if (is_first_occurrence(note)) log.Info(note);
  }
  std::ranges::for_each(pipeline_plan.warnings, warn);
  for (const auto& [id, table] : pipeline_plan.suspended) {
    for (const Diagnostic& diagnostic : table.diagnostics)
      warn("suspended: " + diagnostic.ToString());
  }
}

void RebuildStatus(const PipelineState& state, const RunState& run_state, PipelineStatus& status) {
  PipelineStatus rebuilt = MakePipelineStatus(state);
  rebuilt.running = true;
  rebuilt.malformed_message_count = status.malformed_message_count;
  rebuilt.cycles = status.cycles;
  for (auto&& [table, stored] : std::views::zip(rebuilt.tables, state.tables)) {
    table.plan = std::make_shared<TablePlan>(run_state.GetPlan(*stored.schema));
    const auto old = std::ranges::find(status.tables, table.source, &TableStatus::source);
    if (old == status.tables.end()) continue;
    table.change_count = old->change_count;
    table.collapsed_row_count = old->collapsed_row_count;
    table.write_stats = old->write_stats;
    if (table.phase == TablePhase::kStreaming) table.copy_seconds = old->copy_seconds;
  }
  status = std::move(rebuilt);
}

}  // namespace tailrace
