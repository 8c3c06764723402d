#pragma once

#include "engine/apply/run_state.h"
#include "engine/reconcile/reconciler.h"

namespace tailrace {

// Stores each table's plan in `run_state`, and logs the messages that this run has not logged yet.
void LogPlans(const PipelinePlan& pipeline_plan, RunState& run_state, Logger& log);

// Resets `status` to that of a running pipeline with `state`, keeping the run's statistics.
void RebuildStatus(const PipelineState& state, const RunState& run_state, PipelineStatus& status);

}  // namespace tailrace
