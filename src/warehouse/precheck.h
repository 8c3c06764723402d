#pragma once

#include <string>
#include <vector>

#include "model/state/write_stats.h"
#include "warehouse/staged_operation.h"

// A transaction is sent as one request and returns no row counts. So a precheck query first
// determines which target rows each StagedOperation will match.
namespace tailrace::warehouse {

// Returns a query for one row of five numbers, the first of which is `index`, or an empty string if
// no precheck is needed. `cleared` is true if the table will be empty by then.
std::string BuildPrecheckSql(const StagedOperation& staged, size_t index, bool cleared);

// Adds the counts in the precheck result `row` to `stats`. Returns true if some staged rows cannot
// be applied.
bool ReadPrecheckResult(const StagedOperation& staged, const std::vector<std::string>& row,
                        WriteStats& stats);

// Returns a query for the row number and key of each staged row that cannot be applied, or an empty
// string if there can be none.
std::string BuildViolationsSql(const StagedOperation& staged, bool cleared,
                               const std::string& fence);
// Returns the error message for the rows that BuildViolationsSql() finds.
const char* DescribeViolation(const StagedOperation& staged);

}  // namespace tailrace::warehouse
