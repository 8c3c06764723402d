#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "model/state/pipeline_status.h"

namespace tailrace::service {

inline constexpr std::array kPhases{"collapse", "load", "apply", "commit"};

// A pipeline's counters, as totals or for one time interval.
struct CounterSnapshot {
  int64_t changes = 0;
  int64_t rows_copied = 0;
  int64_t cycles = 0;
  // Time spent in each phase of the counted cycles.
  std::array<double, kPhases.size()> seconds{};
};

CounterSnapshot GetCounters(const PipelineStatus& status);

// The metrics of the `span_seconds` that begin at `start_time`.
struct MetricsSample {
  WallTime start_time;
  double span_seconds = 0;
  std::optional<double> lag_seconds;  // The maximum in the interval.
  CounterSnapshot counters;
};

enum class TimeWindow : uint8_t { kFiveMinutes, kHour, kDay };

// The time series for the dashboard's charts. Memory use is constant.
class MetricsHistory {
 public:
  void Add(const PipelineStatus& status, WallTime now);
  // Returns the oldest sample first. The last sample is still accumulating.
  [[nodiscard]] std::vector<MetricsSample> GetSamples(TimeWindow window) const;

 private:
  struct Series {
    std::chrono::seconds step;
    size_t length;
    std::deque<MetricsSample> samples;
  };

  std::array<Series, 3> series_{{{std::chrono::seconds(2), 150},
                                 {std::chrono::seconds(20), 180},
                                 {std::chrono::seconds(480), 180}}};
  CounterSnapshot last_;
  std::optional<WallTime> last_time_;
};

}  // namespace tailrace::service
