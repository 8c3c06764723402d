#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/context.h"
#include "odbc/handle.h"

namespace tailrace::odbc {

// Monitors blocking ODBC calls: logs a slow call, and cancels it once a stop is requested.
class CallWatchdog {
 public:
  // `server_name` appears in the "waiting for" log message.
  CallWatchdog(Context context, std::string server_name);

  // Runs `call`, and throws if it was cancelled. `statement` is null for a call that cannot be
  // cancelled.
  SQLRETURN RunCall(SQLHSTMT statement, const std::stop_token& stop_token,
                    const std::function<SQLRETURN()>& call);

 private:
  struct ActiveCall {
    SQLHSTMT statement;
    std::stop_token stop_token;
    SlowWaitTimer wait_timer;
    bool cancelled = false;
  };

  void Run(const std::stop_token& thread_stop);

  const Context context_;
  const std::string server_name_;
  std::mutex mutex_;
  std::optional<ActiveCall> call_;
  std::jthread thread_;  // Declared last, so that it is joined first.
};

}  // namespace tailrace::odbc
