#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/reconcile/reconcile_entry.h"
#include "engine/reconcile/reconciler.h"

namespace tailrace {

// What the transitions of one reconciliation share.
struct TransitionContext {
  const PipelineState& state;
  const TableSelection& selection;
  const SyncOptions& options;
  PipelineConnections connections;
  std::optional<std::set<std::string>> table_ids_with_rejects;  // Read on first use.
};

// Decides how a table that the pipeline already has continues: unchanged, altered or reloaded.
// `entry.stored` must not be null.
void PlanTransition(ReconcileEntry& entry, TransitionContext& context);

}  // namespace tailrace
