#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "common/concurrency/handoff_queue.h"
#include "model/plan/transfer_options.h"

namespace tailrace {

// The batch that the reader thread is collecting.
struct PendingBatch {
  size_t bytes = 0;
  bool is_empty = true;
  bool at_commit = true;          // It may end here without splitting a source transaction.
  bool is_full = false;           // It must end at the next commit, whatever its size.
  bool needs_checkpoint = false;  // It need not wait for --interval.
};

// The streaming runtime of `sync`, for a change log and for a change feed. It collects batches on a
// reader thread, decides when to flush them, applies them on the calling thread, and passes the
// committed positions back to the reader.
template <typename BatchType>
class Streamer {
 public:
  virtual ~Streamer() = default;

 protected:
  static constexpr Duration kPollInterval{100};

  // Stopping `context` must end the reader thread. A batch ends at `max_batch_bytes`, even inside a
  // transaction.
  Streamer(const SyncOptions& options, const TargetInfo& target, const Context& context,
           size_t max_batch_bytes, Position from)
      : context_(context),
        max_batch_bytes_(max_batch_bytes),
        interval_(options.interval.value_or(target.interval)),
        idle_checkpoint_interval_(target.idle_checkpoint_interval),
        flushed_position_(std::move(from)) {}

  void RunThreads() {
    queue_.Run(
        context_.stop, [this] { RunReader(); }, [this](const BatchType* batch) { Apply(batch); });
  }

  // Writes `batch`. While there is no batch, it is called periodically with null.
  virtual void Apply(const BatchType* batch) = 0;
  // For Apply(): lets the reader thread acknowledge `position`. All later methods run on that
  // thread.
  void PublishCommitted(const Position& position) {
    const std::scoped_lock lock(mutex_);
    unacknowledged_ = position;
  }

  // Calls ReadBatches(), and waits for the applier.
  virtual void RunReader() = 0;
  virtual bool ShouldContinue() = 0;
  virtual PendingBatch GetPendingBatch() = 0;
  virtual Position GetReadPosition() = 0;
  // Adds to the pending batch for a short time. Returns true at the end of the stream.
  virtual bool ReadMore(bool is_flush_due) = 0;
  virtual BatchType TakeBatch() = 0;
  // `committed` is nullopt if nothing has been committed since the last call.
  virtual void Acknowledge(const std::optional<Position>& committed) = 0;
  // Called periodically while the reader is waiting for the applier.
  virtual void KeepAlive() = 0;

  // Returns true after flushing the stream's last batch, or false once ShouldContinue() does.
  bool ReadBatches() {
    while (ShouldContinue()) {
      AcknowledgeCommitted();
      const PendingBatch batch = GetPendingBatch();
      const bool is_due = IsFlushDue(batch);
      if ((is_due && batch.at_commit) || batch.bytes >= max_batch_bytes_) {
        Flush();
        continue;
      }
      if (ReadMore(is_due)) {
        Flush();
        return true;
      }
      if (batch.is_empty) first_change_at_ = Clock::now();
    }
    return false;
  }

  void Flush() {
    BatchType batch = TakeBatch();
    flushed_position_ = batch.end;
    while (!queue_.Offer(batch, kPollInterval)) KeepAlive();
    flushed_at_ = Clock::now();
  }

  void AcknowledgeCommitted() {
    std::unique_lock lock(mutex_);
    const std::optional<Position> committed = std::exchange(unacknowledged_, std::nullopt);
    lock.unlock();
    Acknowledge(committed);
  }

  // Returns whether all flushed batches have been applied within `timeout`.
  bool WaitForApplier(Duration timeout = {}) { return queue_.WaitUntilIdle(timeout); }

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] size_t max_batch_bytes() const { return max_batch_bytes_; }
  // Above this size, a batch ends at the next commit.
  [[nodiscard]] size_t soft_limit_bytes() const { return max_batch_bytes_ / 8 * 7; }
  // When --interval ends for a batch that is not empty.
  [[nodiscard]] Clock::time_point flush_deadline() const { return first_change_at_ + interval_; }

 private:
  // The minimum interval at which a position that advances without changes is stored.
  static constexpr Duration kIdleAdvanceInterval{5000};

  // Returns whether the batch should end at the next source commit.
  bool IsFlushDue(const PendingBatch& batch) {
    if (batch.is_full || batch.bytes >= soft_limit_bytes()) return true;
    const Clock::time_point now = Clock::now();
    // While the applier is busy the batch grows, which makes each change cheaper.
    if (!batch.is_empty)
      return (now >= flush_deadline() || batch.needs_checkpoint) && WaitForApplier();
    const Clock::duration idle_time = now - flushed_at_;
    if (!idle_checkpoint_interval_ && idle_time >= kHeartbeatInterval) return true;
    const Duration advance_interval =
        idle_checkpoint_interval_.value_or(std::max(interval_, kIdleAdvanceInterval));
    return (batch.needs_checkpoint || idle_time >= advance_interval) &&
           GetReadPosition() != flushed_position_;
  }

  const Context& context_;
  const size_t max_batch_bytes_;
  const Duration interval_;
  const std::optional<Duration> idle_checkpoint_interval_;
  HandoffQueue<BatchType> queue_;
  std::mutex mutex_;  // Guards unacknowledged_. The fields after it belong to the reader thread.
  std::optional<Position> unacknowledged_;
  Position flushed_position_;
  Clock::time_point first_change_at_;
  Clock::time_point flushed_at_ = Clock::now() - kIdleAdvanceInterval + std::chrono::seconds(1);
};

}  // namespace tailrace
