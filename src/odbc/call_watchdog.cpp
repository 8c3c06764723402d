#include "odbc/call_watchdog.h"

#include <fmt/format.h>

#include "common/error.h"

namespace tailrace::odbc {

CallWatchdog::CallWatchdog(Context context, std::string server_name)
    : context_(std::move(context)),
      server_name_(std::move(server_name)),
      thread_([this](const std::stop_token& thread_stop) { Run(thread_stop); }) {}

SQLRETURN CallWatchdog::RunCall(SQLHSTMT statement, const std::stop_token& stop_token,
                                const std::function<SQLRETURN()>& call) {
  std::unique_lock lock(mutex_);
  call_ = {statement, stop_token};
  lock.unlock();
  const SQLRETURN result = call();
  lock.lock();
  const bool cancelled = call_->cancelled;
  call_.reset();
  if (cancelled) throw MakeInterruptedError();
  return result;
}

void CallWatchdog::Run(const std::stop_token& thread_stop) {
  // Also the grace period after a stop, in which a call in progress can complete.
  constexpr Duration kPollInterval(250);
  std::condition_variable_any sleep_condition;
  for (std::unique_lock lock(mutex_); !thread_stop.stop_requested();
       sleep_condition.wait_for(lock, thread_stop, kPollInterval, [] { return false; })) {
    if (!call_) continue;
    if (call_->wait_timer.ShouldLog()) {
      context_.log->Info(
          fmt::format("waiting for {}, for {} s so far; it may be busy, or waiting for a lock",
                      server_name_, call_->wait_timer.elapsed().count() / 1000));
    }
    if (call_->statement == nullptr || call_->wait_timer.elapsed() < kPollInterval ||
        (!context_.stop.stop_requested() && !call_->stop_token.stop_requested()))
      continue;
    call_->cancelled = true;
    SQLCancel(call_->statement);
  }
}

}  // namespace tailrace::odbc
