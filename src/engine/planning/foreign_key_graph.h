#pragma once

#include <span>
#include <vector>

#include "engine/planning/planner.h"

namespace tailrace {

// Decides for each table how the target's foreign keys are satisfied. Related tables get the same
// handling. Returns plans that have only `foreign_keys` and `foreign_key_group`.
std::vector<TablePlan> PlanForeignKeys(std::span<const PlannerInput> tables,
                                       const Capabilities& target);

}  // namespace tailrace
