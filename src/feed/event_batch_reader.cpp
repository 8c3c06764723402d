#include "feed/event_batch_reader.h"

#include <fmt/format.h>

namespace tailrace::feed {

EventBatchReader::EventBatchReader(MessageInput& input, formats::Format format,
                                   const PipelineState& state, Logger& log)
    : input_(input), log_(log), builder_(format, state, log), last_commit_(input.position()) {}

bool EventBatchReader::ReadSome(size_t max_bytes) {
  const Clock::time_point start_time = Clock::now();
  Message message;
  Clock::time_point now = start_time;
  for (int count = 1; event_batch().bytes() < max_bytes; ++count) {
    const MessageInput::PollStatus status = input_.Next(message);
    idle_ = status != MessageInput::PollStatus::kMessage;
    ended_ = status == MessageInput::PollStatus::kEnd;
    if (idle_) return false;
    const formats::TransactionMarker marker = builder_.AddMessage(message);
    if (!input_.info().replayable)
      builder_.CountRetainedBytes(message.key.size() + message.value.size());
    if (count % 16 == 0) now = Clock::now();
    expecting_since_ =
        marker == formats::TransactionMarker::kInside ? std::optional(now) : std::nullopt;
    // Partitions interleave, so they do not preserve transaction boundaries.
    if (!input_.info().partitioned) TrackTransaction(marker, message.line);
    if (now - start_time >= Duration(at_commit() ? 2 : 10)) break;
  }
  return true;
}

bool EventBatchReader::at_commit() const {
  return !in_transaction_ && (idle_ || !builder_.may_be_in_redelivery()) &&
         (!expecting_since_ || (idle_ && Clock::now() - *expecting_since_ > Duration(100)));
}

void EventBatchReader::TrackTransaction(formats::TransactionMarker marker, int64_t line) {
  if (marker == formats::TransactionMarker::kBegin) {
    if (std::exchange(in_transaction_, true)) {
      log_.Warn(fmt::format(
          "line {}: the previous transaction has no commit, and is skipped with its {}; the "
          "producer should send it again",
          line,
          FormatCount(
              std::ssize(event_batch().events) - static_cast<int64_t>(event_count_at_begin_),
              "event")));
      builder_.Truncate(event_count_at_begin_);
    }
    event_count_at_begin_ = event_batch().events.size();
  } else if (marker == formats::TransactionMarker::kCommit) {
    in_transaction_ = false;
    event_count_at_commit_ = event_batch().events.size();
    last_commit_ = input_.position();
  }
}

EventBatch EventBatchReader::TakeBatch() {
  const bool unfinished = ended_ && in_transaction_;
  if (unfinished) {
    log_.Warn("the last transaction has no commit yet, and is not applied");
    builder_.Truncate(event_count_at_commit_);
  }
  EventBatch event_batch = builder_.TakeBatch();
  if (!unfinished) last_commit_ = input_.position();
  event_batch.end = last_commit_;
  event_batch.is_input_drained = idle_;
  // Messages after the batch's end position will be read again.
  std::erase_if(event_batch.malformed_messages, [&](const MalformedMessage& message) {
    return message.origin.offset >=
           GetOffset(event_batch.end, event_batch.streams[message.origin.stream]);
  });
  if (idle_) event_batch.as_of = GetWallTime();
  event_count_at_begin_ = event_count_at_commit_ = 0;
  return event_batch;
}

}  // namespace tailrace::feed
