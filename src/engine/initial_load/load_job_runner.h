#pragma once

#include <functional>

#include "engine/initial_load/load_jobs.h"
#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// Loads the job's tables from `snapshot`, and sets them to stream from its position. A new table is
// committed in several transactions, and resumes after the last one of an earlier run. To resume it
// calls `wait_for_streaming`, which must return once streaming has reached the snapshot's position.
void RunLoadJob(PipelineContext& pipeline, const PipelinePlan& pipeline_plan, const LoadJob& job,
                Snapshot& snapshot, const std::function<void()>& wait_for_streaming);

}  // namespace tailrace
