#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/schema/table_schema.h"
#include "model/state/write_stats.h"

// Helpers for targets that only append change records: see TargetInfo::append_only.
namespace tailrace {

// Returns the plan's reason for the choice of key. `table` must have a key.
std::string GetKeyReason(const TableSchema& table);

// Returns the plan's warning about cascades that the change log omits. `target_kind` is, for
// example, "a lake".
std::string FormatCascadeWarning(std::string_view target_kind);

// Records a bulk load in `stats`, dividing `seconds` among the tables in proportion to their row
// counts.
void RecordBulkLoad(std::span<WriteStats> stats, double seconds);

}  // namespace tailrace
