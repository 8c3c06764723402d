#pragma once

#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// Checks the source and the target, and throws with all errors before modifying either. Then stores
// the pipeline's tables and publishes them. Throws RestartFromCheckpoint if an active load cannot
// continue.
PipelinePlan SetUpPipeline(PipelineContext& pipeline, const Subscription& subscription,
                           const ActiveLoads& active_loads);

}  // namespace tailrace
