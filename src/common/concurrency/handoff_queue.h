#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "common/context.h"

namespace tailrace {

// Passes batches from a reader thread to the applier thread, so that reading and applying overlap.
// Its capacity is one batch.
template <typename Load>
class HandoffQueue {
 public:
  // Runs `read` on a new thread, and calls `apply` on this thread for each batch that `read`
  // offers. While the queue is empty, `apply` is called periodically with null. Rethrows an
  // exception from either function; if `apply` threw, first triggers `reader_stop` to end `read`.
  void Run(const std::stop_source& reader_stop, const std::function<void()>& read,
           const std::function<void(const Load*)>& apply) {
    const std::jthread reader([&] {
      std::exception_ptr error;
      try {
        read();
      } catch (...) {
        error = std::current_exception();
      }
      const std::scoped_lock lock(mutex_);
      read_error_ = error;
      reader_finished_ = true;
      changed_.notify_all();
    });
    while (const std::optional<const Load*> batch = WaitForBatch()) {
      try {
        apply(*batch);
      } catch (...) {
        reader_stop.request_stop();
        throw;
      }
      if (*batch != nullptr) ReleaseBatch();
    }
  }

  // For `read`: moves `batch` into the queue. Returns false if the queue is still full after
  // `timeout`.
  bool Offer(Load& batch, Duration timeout) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, timeout, [&] { return !batch_; })) return false;
    batch_ = std::exchange(batch, Load());
    changed_.notify_all();
    return true;
  }

  // For `read`: waits up to `timeout` until all offered batches have been applied, and returns
  // whether they have.
  bool WaitUntilIdle(Duration timeout = {}) {
    std::unique_lock lock(mutex_);
    if (timeout == Duration::zero()) return !batch_;
    return changed_.wait_for(lock, timeout, [&] { return !batch_; });
  }

 private:
  // Returns nullopt after the last batch, or null if none arrives within the poll interval.
  std::optional<const Load*> WaitForBatch() {
    constexpr Duration kIdlePollInterval(50);
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kIdlePollInterval, [&] { return batch_ || reader_finished_; }))
      return nullptr;
    if (batch_) return &*batch_;
    if (read_error_) std::rethrow_exception(read_error_);
    return std::nullopt;
  }

  void ReleaseBatch() {
    const std::scoped_lock lock(mutex_);
    batch_.reset();
    changed_.notify_all();
  }

  std::mutex mutex_;  // Guards all other fields.
  std::condition_variable changed_;
  std::optional<Load> batch_;
  bool reader_finished_ = false;
  std::exception_ptr read_error_;
};

}  // namespace tailrace
