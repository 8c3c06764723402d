#pragma once

#include <cstdint>
#include <span>

#include "engine/reconcile/reconciler.h"

namespace tailrace {

enum class CatalogChange : uint8_t { kNone, kNewTables, kOther };

// Returns how `catalog` differs from the catalog that `pipeline_plan` was reconciled with. Does not
// access the target.
CatalogChange FindCatalogChange(const PipelinePlan& pipeline_plan, const ActiveLoads& active_loads,
                                const TableSelection& selection,
                                std::span<const SourceTable> catalog,
                                PipelineConnections connections);

}  // namespace tailrace
