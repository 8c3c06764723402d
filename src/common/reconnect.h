#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "common/context.h"
#include "common/error.h"

namespace tailrace {

// The state of an operation after a failed attempt, which decides whether it is retried.
struct RetryState {
  // Any counter that increases while work succeeds. A change restarts the backoff and the timeout.
  int64_t progress = 0;
  // If false, the timeout is shorter, because the URL is probably mistyped.
  bool has_connected = true;
  bool has_timeout = true;
  bool is_retryable = true;
  // The attempt was acquiring a pipeline lock that this process has held before. The server may not
  // yet have detected that the earlier connection is closed, so kFenced is retried too.
  bool is_relocking = false;
};

// Calls `attempt` until it returns true, with exponential backoff after each transient Error.
// Rethrows any other Error, and the last one after 30 s without progress. `before_wait` returns the
// text to append to the logged warning.
void RunWithReconnect(const Context& context, const std::function<bool()>& attempt,
                      const std::function<RetryState(const Error&)>& get_state,
                      const std::function<std::string(const Error&)>& before_wait = nullptr);

}  // namespace tailrace
