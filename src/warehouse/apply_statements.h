#pragma once

#include <functional>
#include <string>
#include <vector>

#include "warehouse/staged_operation.h"
#include "warehouse/warehouse.h"

namespace tailrace::warehouse {

// For statements that commit individually. Each must be idempotent until the next one runs, and
// must have no effect if it arrives after that.
struct StatementFencing {
  // Returns a condition that holds only while each table's statement number `step` is current.
  std::function<std::string(size_t step)> fence;
  // Returns the name of a table that is dropped after all statements have run.
  std::function<TableName(const TableName& target)> new_table;
};

// Appends the statements of `staged` to its table's `steps`. `fencing` is null inside a
// transaction.
void AppendApplyStatements(const StagedOperation& staged, const StatementFencing* fencing,
                           std::vector<ApplyStatement>& steps);

}  // namespace tailrace::warehouse
