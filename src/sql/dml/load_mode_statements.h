#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/state/write_stats.h"
#include "sql/dml/apply_statements.h"

// The statements that move the staged rows of a copy into their table, in the mapping's load mode.
namespace tailrace::sql {

struct LoadModePlan {
  std::vector<ApplyStatement> before;
  // Foreign keys are satisfied only after this statement has run for all tables of a cycle.
  std::string deferred_statement;
  std::vector<ApplyStatement> after;
  WriteStats stats;
};

// Returns the statements to run first. The last one counts the staged rows that match a target row.
std::vector<ApplyStatement> BuildMatchStatements(const StagingLayout& staging);

// `matched` of the `rows` staged rows match a target row.
LoadModePlan PlanLoadMode(const StagingLayout& staging, int64_t rows, int64_t matched);
WriteStats ComputeLoadModeStats(LoadMode load_mode, int64_t rows, int64_t matched);

}  // namespace tailrace::sql
