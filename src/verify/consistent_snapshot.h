#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/sync/pause_barrier.h"
#include "model/spi/source.h"

namespace tailrace {

// A source snapshot, and a running pipeline that is paused at exactly the snapshot's position.
struct ConsistentSnapshot {
  std::unique_ptr<PauseBarrier> pause;
  std::unique_ptr<Snapshot> snapshot;
  // Cancels the snapshot.
  std::unique_ptr<std::stop_callback<std::function<void()>>> forward_stop;
};

// Waits until the running pipeline has no table load in progress. Returns the pipeline's state.
std::optional<PipelineState> WaitForTableLoads(Target& target, const Context& context);

// Returns nullopt if the pipeline has ended meanwhile, or its tables differ from those in `state`.
// The source must have listed `tables`. With a `spooled_scan`, the snapshot has only that scan's
// rows, at the position at which they were read.
std::optional<ConsistentSnapshot> TakeConsistentSnapshot(Source& source, Target& target,
                                                         const PipelineState& state,
                                                         std::span<const SchemaPtr> tables,
                                                         const ScanRequest* spooled_scan,
                                                         const Context& context);

}  // namespace tailrace
