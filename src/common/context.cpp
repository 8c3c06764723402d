#include "common/context.h"

#include <condition_variable>
#include <mutex>
#include <string>

#include "common/error.h"

namespace tailrace {

bool SleepUnlessStopped(const std::stop_token& stop, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, duration,
                                                 [&] { return stop.stop_requested(); });
}

bool Context::Allows(Risk risk) const {
  return allowed_risks->GetNames().contains(kRiskNames.at(static_cast<size_t>(risk)));
}

void Context::RunStep(std::string_view step, const std::function<void()>& operation) const {
  failpoint("before-" + std::string(step));
  operation();
  failpoint("after-" + std::string(step));
}

void Context::ThrowIfStopped() const {
  if (stop.stop_requested()) throw MakeInterruptedError();
}

void Context::Sleep(Duration duration) const {
  if (!SleepUnlessStopped(stop.get_token(), duration)) throw MakeInterruptedError();
}

bool SlowWaitTimer::ShouldLog() {
  if (Clock::now() < next_log_time_) return false;
  next_log_time_ = Clock::now() + std::chrono::seconds(30);
  return true;
}

Duration SlowWaitTimer::elapsed() const {
  return std::chrono::duration_cast<Duration>(Clock::now() - start_time_);
}

}  // namespace tailrace
