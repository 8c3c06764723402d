#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/source.h"

namespace tailrace {

// An expression's value for the old and the new row of one change. A cell is absent if the change
// has no such row, if the old row lacks an input, or if the update left the value unchanged.
struct ExpressionResult {
  Cell before = Cell::Absent();
  Cell after = Cell::Absent();
};

// Returns the index of the column of `table` that has the unaltered values of `input`, or the
// column count if there is none.
size_t FindInputIndex(const TableSchema& table, const Column& input);

// Has the source evaluate `output.source_expression` for `changes`, which are all of one table's
// changes in a batch, in order. `table` must contain every input. An input that an update omits,
// such as an unchanged TOAST value, comes from the row's previous change in `changes`, or else
// from the source's current row. If that row has changed since, its later change corrects the
// result.
std::vector<ExpressionResult> EvaluateForChanges(ExpressionEvaluator& evaluator,
                                                 const TableSchema& table, const Column& output,
                                                 std::span<Change* const> changes, Arena& arena);

}  // namespace tailrace
