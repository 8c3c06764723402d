#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "engine/runtime/pipeline_context.h"

// While a table is loading, its changes are queued in the target so that streaming can continue.
namespace tailrace {

// Partitions a cycle's changes into those to apply, those to queue, and those that a snapshot
// already contains.
class ChangeRouter {
 public:
  explicit ChangeRouter(PipelineContext& pipeline);

  // Whether batches must record their transaction boundaries. Once false, it remains false.
  [[nodiscard]] bool needs_boundaries() const { return !watched_.empty(); }

  struct RoutedBatch {
    Batch to_apply;  // Points into the original batch.
    // Queue name and serialized changes.
    std::vector<std::pair<std::string, std::string>> queued;
  };
  // Returns nullopt if all of `batch` is to be applied.
  std::optional<RoutedBatch> RouteBatch(const Batch& batch);

 private:
  PipelineContext& pipeline_;
  std::set<size_t> watched_;  // Tables whose snapshot may be ahead of the stream.
};

// Applies and removes all entries of `queue`, whose tables must be loaded, in one transaction.
// Calls `update_state` before it commits the transaction as `step`.
void DrainQueue(PipelineContext& pipeline, const std::string& queue, std::string_view step,
                const std::function<void()>& update_state);

// Adds the number of changes per table to `counts`. Throws a table Error for a truncate of a table
// that shares its target table.
void CountChanges(const Batch& batch, std::span<const TableMapping> mappings,
                  std::span<int64_t> counts);

}  // namespace tailrace
