#pragma once

#include "feed/event_batch_builder.h"

namespace tailrace::feed {

// Reads an input into event batches, which end at source transaction boundaries if the feed marks
// them.
class EventBatchReader {
 public:
  // `input` must have been started with Begin().
  EventBatchReader(MessageInput& input, formats::Format format, const PipelineState& state,
                   Logger& log);

  // Reads for a few milliseconds, or until the batch reaches `max_bytes`. Returns false if no
  // message is available.
  bool ReadSome(size_t max_bytes);
  // True if the batch may end at the current position.
  [[nodiscard]] bool at_commit() const;
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] const EventBatch& event_batch() const { return builder_.event_batch(); }

  // At the end of the input, omits a transaction that has no commit.
  EventBatch TakeBatch();

 private:
  void TrackTransaction(formats::TransactionMarker marker, int64_t line);

  MessageInput& input_;
  Logger& log_;
  EventBatchBuilder builder_;
  bool idle_ = false;
  bool ended_ = false;
  // Set while more of a transaction is expected.
  std::optional<Clock::time_point> expecting_since_;
  bool in_transaction_ = false;
  size_t event_count_at_begin_ = 0;
  size_t event_count_at_commit_ = 0;
  Position last_commit_;
};

}  // namespace tailrace::feed
