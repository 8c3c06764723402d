#pragma once

#include <functional>
#include <vector>

#include "engine/reconcile/reconciler.h"

namespace tailrace {

// Indexes of the pipeline's tables that are loaded in one transaction, in this order, and that
// catch up together.
using LoadJob = std::vector<size_t>;

// Returns the jobs for the tables that need a load, smallest first, so that small tables start
// streaming early.
std::vector<LoadJob> BuildLoadJobs(const PipelinePlan& pipeline_plan);

// Assigns a new queue, which receives the changes after `get_position()`, to each job that cannot
// resume with an existing one.
void AssignQueues(PipelinePlan& pipeline_plan, const std::function<Position()>& get_position);

}  // namespace tailrace
