#pragma once

#include <string>
#include <string_view>

#include "common/context.h"
#include "common/error.h"

namespace tailrace::sql {

// Detects a stalled connection. TCP keepalives miss one that a proxy has stopped serving or whose
// last bytes were lost, and a fixed timeout is unusable because a statement may take hours. So the
// caller periodically asks the server, on another connection, whether the session is active or
// idle.
class StallDetector {
 public:
  // The time allowed for a response that the server has just sent to arrive.
  static constexpr int kGraceMilliseconds = 2000;

  void Reset() { idle_time_ = {}; }
  // Records a wait during which no byte was transferred. Returns true if the server should be
  // probed.
  bool RecordIdleTime(Duration waited) {
    idle_time_ += waited;
    if (idle_time_ < kProbeInterval) return false;
    Reset();
    return true;
  }

  static Error MakeStalledError(std::string_view side) {
    return {ErrorKind::kTransient,
            {.message = "lost the " + std::string(side) + ": the connection has stalled"}};
  }

 private:
  static constexpr Duration kProbeInterval{20'000};

  Duration idle_time_{};
};

}  // namespace tailrace::sql
