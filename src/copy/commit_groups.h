#pragma once

#include "copy/plan.h"

namespace tailrace {

// Partitions the tables of `plan` into ordered commit groups, and records the decisions in its
// report.
void PlanCommitGroups(CopyPlan& plan, const CopyOptions& options);

}  // namespace tailrace
