#pragma once

#include "engine/initial_load/load_scheduler.h"
#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// Loads and streams the tables of `pipeline_plan`, which must be set up. Returns true once --once
// has caught up, or false if the source's tables have changed and must be reconciled again.
// `backlog_end` is a position from before the plan's catalog was read. The changes up to it are
// applied first, regardless of later DDL.
bool CoordinateSync(PipelineContext& pipeline, LoadScheduler& load_scheduler,
                    const PipelinePlan& pipeline_plan, const Subscription& subscription,
                    const std::optional<Position>& backlog_end);

}  // namespace tailrace
