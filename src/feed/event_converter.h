#pragma once

#include <map>
#include <span>

#include "feed/event_batch_review.h"
#include "model/state/reject.h"

namespace tailrace::feed {

// An event batch converted to changes of the pipeline's tables.
struct ConvertedBatch {
  Batch batch;                         // Points into the EventBatch.
  std::vector<MessageOffset> origins;  // By change.
  std::vector<Reject> rejects;  // Messages and events that cannot be applied, in their order.
  std::map<std::string, int64_t> epochs;  // The checkpoint's, from now on.
  EventBatchReview review;
  // As in `review`, but as indexes of changes.
  size_t replay_begin = 0;
  size_t replay_end = 0;
};

// Skips events that are already applied or whose table is not replicated. The arguments and errors
// are those of ReviewEventBatch().
ConvertedBatch ConvertEventBatch(const EventBatch& event_batch, std::span<const TableState> tables,
                                 const PipelineState& state, const TableSelection& selection,
                                 const Context& context);

// Finds the message offset of a row that the target rejects.
class EventOriginIndex {
 public:
  // The arguments must outlive the index.
  EventOriginIndex(const EventBatch& event_batch, const ConvertedBatch& converted,
                   std::span<const TableState> tables)
      : event_batch_(event_batch), converted_(converted), tables_(tables) {}

  void AddOrigin(const std::string& table, Diagnostic& diagnostic);

 private:
  const EventBatch& event_batch_;
  const ConvertedBatch& converted_;
  std::span<const TableState> tables_;
  std::map<std::pair<std::string, std::string>, MessageOffset> by_key_;  // Each row's last event.
};

}  // namespace tailrace::feed
