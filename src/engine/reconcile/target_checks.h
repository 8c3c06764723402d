#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/reconcile/reconcile_entry.h"
#include "model/plan/transfer_options.h"

namespace tailrace {

// Checks `entries` against the target's tables, and sets each entry's inspection, final load mode
// and target errors. `selection_unchanged` means that the pipeline has already run with this
// selection. Returns warnings.
std::vector<std::string> CheckTargets(std::span<ReconcileEntry> entries, const SyncOptions& options,
                                      Target& target, bool selection_unchanged);

}  // namespace tailrace
