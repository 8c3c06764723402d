#pragma once

#include "engine/reconcile/reconciler.h"
#include "feed/event_batch.h"
#include "feed/state_coordinator.h"

namespace tailrace::feed {

// The DDL that the target needs before an event batch can be written.
struct FeedSchemaPlan {
  struct DdlAction {
    TableMapping mapping;
    LoadMode load_mode;  // Unless the mapping has a schema change.
  };

  PipelinePlan pipeline_plan;
  std::vector<DdlAction> actions;
  std::map<std::string, int64_t> epochs;  // By table id: the epochs to record as reached.
  TableSelection selection;               // Includes exclusions for renamed tables and columns.
};

// Reconciles the coordinator's tables with the observed schemas, the options and the target's
// tables. Has no side effects.
FeedSchemaPlan ReconcileFeedSchemas(const EventBatch& event_batch,
                                    FeedStateCoordinator& coordinator, const SyncOptions& options,
                                    const TableErrors& failed);

// Returns equal signatures for schemas that ReconcileFeedSchemas() treats identically.
std::string ComputeSignature(const ObservedSchema& observed);

}  // namespace tailrace::feed
