#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "common/context.h"
#include "feed/feed_state.h"
#include "model/state/pipeline_state.h"

namespace tailrace::feed {

// Tells the reader when a stream may be in the middle of a redelivery. A cycle should not end
// there, since only the events that follow can prove it.
class RegressionTracker {
 public:
  explicit RegressionTracker(const FeedState& state);

  void Observe(std::string_view stream, uint64_t order);
  // Whether the last event's order is below its stream's highest, unless that has lasted so long
  // that the source must have started a new log.
  [[nodiscard]] bool is_behind() const { return behind_since_.has_value(); }

 private:
  absl::flat_hash_map<std::string, uint64_t> highest_orders_;  // By stream.
  std::optional<Clock::time_point> behind_since_;
};

// Throws a table Error if a window in `state` has unconfirmed skips. For the end of the input.
void CheckSkippedEvents(const PipelineState& state);

}  // namespace tailrace::feed
