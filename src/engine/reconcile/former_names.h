#pragma once

#include <optional>
#include <span>

#include "engine/reconcile/reconcile_entry.h"
#include "model/spi/source.h"

namespace tailrace {

// An append-only target keeps old data under the names that its table and columns had then. Updates
// these former names in each candidate's state, and adds the former names of excluded columns to
// its schema's filter. `position` is the pipeline's checkpoint.
void TrackFormerNames(std::span<ReconcileEntry> candidates, std::span<const SourceTable> catalog,
                      ChangeLog& log, const std::optional<Position>& position);

}  // namespace tailrace
