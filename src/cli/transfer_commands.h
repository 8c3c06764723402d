#pragma once

#include <vector>

#include "app/options.h"
#include "cli/console.h"
#include "engine/reconcile/reconciler.h"
#include "service/monitor.h"

// Implements `sync`, `copy` and `verify`, for the command line and for pipelines files.
namespace tailrace::cli {

// Draws progress on `terminal` if that is non-null and a terminal, and otherwise logs progress.
// Throws an Error on failure.
service::RunResult ExecuteTransfer(const app::Request& request, const Context& context,
                                   SharedStatus& shared_status, Console* terminal);

// Returns the dry-run plan of a sync or a copy.
PipelinePlan PlanTransfer(const app::Request& request, const Context& context);

// Returns the target's pipeline that --name selects, or all of its pipelines without --name.
std::vector<PipelineStatus> ListSelectedPipelines(const app::Request& request,
                                                  const Context& context);

}  // namespace tailrace::cli
