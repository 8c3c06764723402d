#pragma once

#include "engine/runtime/pipeline_context.h"

// Decides when the tables that WriteReplayableChanges() has suspended are reloaded. The reload
// itself starts with the next Reconcile(). For the applying thread, between cycles.
namespace tailrace {

// Returns whether Reconcile() should run now, and if so records the start of the reloads.
//
// A continuous run leaves a pause after a table's reload that is at least as long as the reload
// took. With --once, the tables that were reloaded earlier in the run are suspended again, so that
// all share the new snapshot; as their number grows with each round, the run ends.
bool StartCascadeReloads(PipelineContext& pipeline, const PipelinePlan& pipeline_plan);

// The position at which a --once run ends after such a reload: that of the latest snapshot, since a
// later cascade would suspend the tables again.
Position GetLatestPosition(const PipelineContext& pipeline);

}  // namespace tailrace
