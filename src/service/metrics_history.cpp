#include "service/metrics_history.h"

#include <algorithm>

namespace tailrace::service {

CounterSnapshot GetCounters(const PipelineStatus& status) {
  const CycleStats& cycles = status.cycles;
  CounterSnapshot counters{
      .changes = cycles.change_count,
      .cycles = cycles.count,
      .seconds = {cycles.write_stats.collapse_seconds, cycles.write_stats.load_seconds,
                  cycles.write_stats.apply_seconds, cycles.commit_seconds}};
  for (const TableStatus& table : status.tables) {
    // A table without copy_seconds was loaded by an earlier process.
    if (table.copy_seconds > 0) counters.rows_copied += table.rows_copied;
  }
  return counters;
}

void MetricsHistory::Add(const PipelineStatus& status, WallTime now) {
  const CounterSnapshot total = GetCounters(status);
  const CounterSnapshot before = std::exchange(last_, total);
  const WallTime previous_time = std::exchange(last_time_, now).value_or(now);
  if (previous_time >= now) return;
  for (Series& series : series_) {
    std::deque<MetricsSample>& samples = series.samples;
    const WallTime bucket_start = previous_time - previous_time.time_since_epoch() % series.step;
    if (samples.empty() || samples.back().start_time < bucket_start)
      samples.push_back({.start_time = bucket_start});
    if (samples.size() > series.length + 1) samples.pop_front();
    MetricsSample& sample = samples.back();
    sample.span_seconds += std::chrono::duration<double>(now - previous_time).count();
    sample.lag_seconds = std::max(sample.lag_seconds, status.GetLagSeconds(now));
    sample.counters.changes += total.changes - before.changes;
    // A restarted initial load counts from 0.
    sample.counters.rows_copied += std::max<int64_t>(total.rows_copied - before.rows_copied, 0);
    sample.counters.cycles += total.cycles - before.cycles;
    for (size_t phase = 0; phase < kPhases.size(); ++phase)
      sample.counters.seconds.at(phase) += total.seconds.at(phase) - before.seconds.at(phase);
  }
}

std::vector<MetricsSample> MetricsHistory::GetSamples(TimeWindow window) const {
  const std::deque<MetricsSample>& samples = series_.at(static_cast<size_t>(window)).samples;
  return {samples.begin(), samples.end()};
}

}  // namespace tailrace::service
