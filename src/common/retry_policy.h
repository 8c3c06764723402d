#pragma once

#include <algorithm>
#include <limits>

#include "common/context.h"

namespace tailrace {

// Exponential backoff: the delay doubles after each consecutive failure.
struct RetryPolicy {
  Duration initial_delay;
  Duration max_delay;  // Excluding jitter.
  int max_attempts = std::numeric_limits<int>::max();
  // Adds up to 50% to each delay, to avoid synchronized retries.
  bool has_jitter = false;

  [[nodiscard]] bool AllowsRetry(int failure_count) const { return failure_count < max_attempts; }

  // Returns the delay that follows failure number `failure_count`, counting from 1.
  [[nodiscard]] Duration GetDelay(int failure_count) const {
    Duration delay = initial_delay;
    while (--failure_count > 0 && delay < max_delay) delay = std::min(delay * 2, max_delay);
    if (!has_jitter) return delay;
    return delay + Duration(Clock::now().time_since_epoch().count() % ((delay.count() / 2) + 1));
  }
};

}  // namespace tailrace
