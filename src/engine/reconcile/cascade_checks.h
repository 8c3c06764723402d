#pragma once

#include <span>

#include "engine/reconcile/reconcile_entry.h"
#include "model/spi/source.h"

namespace tailrace {

// Assigns one ReconcileEntry::cascade_chain to the tables that a cascade can reach, and adds an
// error to each table whose cascades cannot be replayed.
void CheckCascadeChains(std::span<ReconcileEntry> entries, std::span<const SourceTable> catalog);

}  // namespace tailrace
