#pragma once

#include <optional>
#include <vector>

#include "engine/apply/apply_transaction.h"
#include "engine/runtime/pipeline_context.h"
#include "engine/streaming/cascade_filter.h"
#include "engine/streaming/pending_change_queue.h"

namespace tailrace {

// Applies batches of changes to the target, and commits each cycle with its checkpoint.
class CycleApplier {
 public:
  explicit CycleApplier(PipelineContext& pipeline);

  [[nodiscard]] bool in_cycle() const { return transaction_.has_value(); }
  [[nodiscard]] bool needs_boundaries() const { return router_.needs_boundaries(); }

  // If `batch` is not `complete`, the transaction stays open.
  void Write(const Batch& batch);
  // Rebuilds the mappings. Call it between cycles, after more tables have been loaded.
  void Refresh();

 private:
  void Commit(const Batch& batch);

  PipelineContext& pipeline_;
  ChangeRouter router_;
  AsciiColumns ascii_columns_;
  std::vector<TableMapping> mappings_;
  std::vector<int64_t> change_counts_;  // For the current cycle, by table.
  std::optional<RejectTracker> rejects_;
  std::optional<ConnectionLease> lease_;
  std::optional<ApplyTransaction> transaction_;
};

}  // namespace tailrace
