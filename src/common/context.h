#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>

#include "common/risk.h"

namespace tailrace {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

inline double SecondsSince(Clock::time_point start_time) {
  return std::chrono::duration<double>(Clock::now() - start_time).count();
}

// Log message sink. Thread-safe.
class Logger {
 public:
  virtual ~Logger() = default;
  virtual void Info(std::string_view message) = 0;
  virtual void Warn(std::string_view message) = 0;
};

// For an auxiliary connection, whose waits and errors the pipeline's own connections report too.
class NullLogger final : public Logger {
 public:
  void Info(std::string_view /*message*/) override {}
  void Warn(std::string_view /*message*/) override {}
};

// Returns false if a stop was requested before the end of `duration`.
bool SleepUnlessStopped(const std::stop_token& stop, Duration duration);

// What every part of a pipeline shares. Copies refer to the same logger, stop state and
// allowed risks.
struct Context {
  Logger* log;
  std::stop_source stop;
  // Called with a failpoint name before and after every commit and acknowledgement, so that tests
  // can inject crashes.
  std::function<void(std::string_view)> failpoint = [](std::string_view) {};
  std::shared_ptr<AllowedRisks> allowed_risks = std::make_shared<AllowedRisks>();

  [[nodiscard]] bool Allows(Risk risk) const;
  // Calls `operation` between the failpoints before-STEP and after-STEP.
  void RunStep(std::string_view step, const std::function<void()>& operation) const;
  void ThrowIfStopped() const;
  // Throws ErrorKind::kStopped as soon as a stop is requested.
  void Sleep(Duration duration) const;
};

// Rate-limits "still waiting" log messages: first after 3 s, then every 30 s.
class SlowWaitTimer {
 public:
  bool ShouldLog();
  [[nodiscard]] Duration elapsed() const;

 private:
  Clock::time_point start_time_ = Clock::now();
  Clock::time_point next_log_time_ = start_time_ + std::chrono::seconds(3);
};

}  // namespace tailrace
