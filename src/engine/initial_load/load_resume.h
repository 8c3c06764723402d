#pragma once

#include "engine/runtime/pipeline_context.h"

namespace tailrace {

// Brings the rows loaded from an earlier snapshot up to `snapshot`, by rereading those that changed
// in between, and commits. `mapping` must point to the loaded rows, and the queue must contain all
// changes up to `snapshot`. Returns why that is impossible, or an empty string on success.
std::string RefreshChangedRows(PipelineContext& pipeline, TableState& table,
                               const TableMapping& mapping, Snapshot& snapshot);

}  // namespace tailrace
