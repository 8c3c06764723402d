#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

#include "common/error.h"
#include "model/state/pipeline_status.h"

namespace tailrace {

// The status of a running pipeline, which the engine updates and other threads display.
// Thread-safe.
class SharedStatus {
 public:
  [[nodiscard]] PipelineStatus Read() const {
    const std::scoped_lock lock(mutex_);
    PipelineStatus status = status_;
    status.as_of_is_live = true;
    return status;
  }

  template <typename Edit>
  void Update(const Edit& edit) {
    const std::scoped_lock lock(mutex_);
    edit(status_);
  }

  // Call it after committing a non-empty cycle.
  void RecordCycle(int64_t change_count, std::span<const WriteStats> stats, double commit_seconds) {
    Update([&](PipelineStatus& status) {
      ++status.cycles.count;
      status.cycles.change_count += change_count;
      for (const WriteStats& table : stats) status.cycles.write_stats += table;
      status.cycles.commit_seconds += commit_seconds;
    });
  }

  // Advances the displayed `as_of`, because an idle pipeline rarely or never stores its checkpoint.
  void AdvanceAsOf(WallTime as_of) {
    Update([&](PipelineStatus& status) {
      status.checkpoint.as_of = std::max(status.checkpoint.as_of, as_of);
    });
  }

  void SetRetryError(const Error& error) {
    Update([&](PipelineStatus& status) { status.retry_error = error.diagnostics()[0].ToString(); });
  }
  void ClearRetryError() {
    Update([](PipelineStatus& status) { status.retry_error.clear(); });
  }

  void RecordLockAcquired() { has_acquired_lock_ = true; }
  // Whether this process has ever acquired the pipeline lock.
  [[nodiscard]] bool has_acquired_lock() const { return has_acquired_lock_; }

 private:
  std::atomic<bool> has_acquired_lock_ = false;
  mutable std::mutex mutex_;
  PipelineStatus status_;
};

}  // namespace tailrace
