#pragma once

#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// Advances the target's sequences past the values in their tables, so that an application can
// switch over. If `query_source` is true, also advances them to the source's values, which uses the
// source connection.
void SyncSequences(PipelineContext& pipeline, const PipelinePlan& pipeline_plan, bool query_source);

}  // namespace tailrace
