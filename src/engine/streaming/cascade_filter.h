#pragma once

#include <set>
#include <span>
#include <utility>

#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// The mapping index and the column index of each column that holds only printable ASCII. It is
// scanned once, and checked in each batch since, so all batches must be written with the same set.
using AsciiColumns = std::set<std::pair<size_t, size_t>>;

// Writes `batch` without incomplete changes and the cascades that the target cannot replay exactly.
// The affected tables are suspended in the pipeline's state, and receive no further changes until
// they have been reloaded. `mappings` correspond to the pipeline's tables.
void WriteReplayableChanges(PipelineContext& pipeline, std::span<const TableMapping> mappings,
                            const Batch& batch, AsciiColumns& ascii_columns,
                            ApplyTransaction& transaction);

}  // namespace tailrace
