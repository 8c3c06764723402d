#pragma once

#include <map>
#include <span>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/target.h"

// Functions that split a batch by table, and one table's changes into consecutive runs.
namespace tailrace {

using ChangeSpan = std::span<const Change* const>;

// Returns the changes of `batch` by target table. Source tables that share a target are written
// together, since a row may move between them.
std::map<TableName, std::vector<const Change*>> GroupChangesByTarget(
    std::span<const TableMapping> mappings, const Batch& batch);

// Returns whether a value is absent from the new row image of any of `changes`.
bool HasPartialRows(const TableSchema& schema, ChangeSpan changes);

// Returns the runs before, between and after the truncates: one more than there are truncates.
// Unless `all` is true, the changes before the last truncate are discarded.
std::vector<ChangeSpan> SplitAtTruncates(ChangeSpan changes, bool all);

// Returns runs that each have one kind of operation and no repeated row. `changes` must contain no
// truncate.
std::vector<ChangeSpan> SplitIntoUniformRuns(const TableSchema& schema, ChangeSpan changes);

}  // namespace tailrace
