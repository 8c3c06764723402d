#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/shared_status.h"
#include "model/state/reject.h"
#include "service/metrics_history.h"
#include "service/pipeline_config.h"

namespace tailrace::service {

enum class RunStatus : uint8_t {
  kDone,
  kIncomplete,  // Rows were rejected, tables were suspended, or differences remain.
  kFailed,
  kInterrupted,
  kSkipped,  // The previous run had not finished.
};

struct RunResult {
  RunStatus status = RunStatus::kDone;
  std::string summary;  // One line.
  std::string report;   // The command's full output.
  Diagnostics problems;
  bool is_retry_safe = true;  // A retry would not insert duplicate rows.
};

struct RunRecord {
  WallTime start_time;
  double seconds = 0;
  RunResult run_result;
};

enum class Health : uint8_t { kHealthy, kWarning, kFailing };

const char* ToString(RunStatus status);
const char* ToString(Health health);

// A point-in-time copy of a pipeline's monitored state.
struct MonitorSnapshot {
  PipelineStatus status;
  std::optional<double> lag_seconds;
  std::string delay_reason;  // Why the current run counts as late; empty if it does not.
  std::optional<WallTime> running_since;
  // The next scheduled run, or the restart after a failure.
  std::optional<WallTime> next_run;
  std::optional<WallTime> last_success;
  std::string failure;             // The error of an earlier run, until a later run recovers.
  std::string incomplete_summary;  // The summary of the last finished run, if that was incomplete.
  std::deque<RunRecord> runs;      // Newest first.
  std::map<RunStatus, int64_t> run_counts;
  int64_t restarts = 0;
  std::optional<int64_t> retained_bytes;
  std::vector<Reject> rejects;  // The first few, without their row images.

  [[nodiscard]] const char* state() const;
  [[nodiscard]] Health health() const;
  // Describes the problem, or returns an empty string if the pipeline is healthy.
  [[nodiscard]] std::string GetHealthMessage() const;
};

// The state of one pipeline, written by its runs and read by the dashboard. Thread-safe.
class Monitor {
 public:
  explicit Monitor(PipelineConfig config);

  [[nodiscard]] const PipelineConfig& config() const { return config_; }
  // The endpoints, without their secrets.
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const std::string& target() const { return target_; }
  // Shared by all runs of the pipeline, so that their counts accumulate.
  SharedStatus& shared_status() { return shared_status_; }

  void BeginRun(bool after_failure);
  void EndRun(RunResult run_result);
  void RecordSkippedRuns(WallTime due, int64_t count);
  void SetNextRun(std::optional<WallTime> next_run);
  void SetRetainedBytes(std::optional<int64_t> bytes);
  void SetRejects(std::vector<Reject> rejects);
  // Should be called once per second.
  void RecordSample();

  [[nodiscard]] MonitorSnapshot GetSnapshot() const;
  [[nodiscard]] std::vector<MetricsSample> GetSamples(TimeWindow window) const;

 private:
  void RecordRun(RunRecord run, int64_t count);
  [[nodiscard]] bool HasRecovered(const PipelineStatus& status, WallTime now) const;
  [[nodiscard]] std::string GetDelayReason(const MonitorSnapshot& snapshot, WallTime now) const;

  const PipelineConfig config_;
  const std::string source_;
  const std::string target_;
  SharedStatus shared_status_;
  mutable std::mutex mutex_;  // Guards the members below.
  MonitorSnapshot snapshot_;  // Without the fields that GetSnapshot() computes.
  MetricsHistory history_;
  int64_t cycles_at_begin_ = 0;
};

}  // namespace tailrace::service
