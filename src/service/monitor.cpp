#include "service/monitor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "app/endpoints.h"
#include "common/strings.h"

namespace tailrace::service {
namespace {

constexpr size_t kMaxRunRecords = 20;
constexpr size_t kMaxReportBytes = 16'000;
constexpr double kMinRecoverySeconds = 5;
constexpr std::chrono::minutes kLagWarningThreshold(2);  // Added to --interval.

bool IsSuspended(const TableStatus& table) { return !table.suspension_reason.empty(); }

}  // namespace

const char* ToString(RunStatus status) {
  constexpr std::array kNames{"done", "incomplete", "failed", "interrupted", "skipped"};
  return kNames.at(static_cast<size_t>(status));
}

const char* ToString(Health health) {
  constexpr std::array kNames{"healthy", "warning", "failing"};
  return kNames.at(static_cast<size_t>(health));
}

const char* MonitorSnapshot::state() const {
  if (!running_since) {
    if (!failure.empty()) return "failed";
    if (next_run) return "scheduled";
    if (runs.empty()) return "starting";
    return runs[0].run_result.status == RunStatus::kInterrupted ? "stopped" : "finished";
  }
  if (!status.retry_error.empty()) return "retrying";
  if (!failure.empty()) return "restarting";
  if (!status.streams_changes) return "running";
  if (!status.running) return "starting";
  return std::ranges::any_of(status.tables, &TableStatus::needs_load) ? "copying" : "following";
}

Health MonitorSnapshot::health() const {
  if (!failure.empty() || !status.retry_error.empty()) return Health::kFailing;
  return GetHealthMessage().empty() ? Health::kHealthy : Health::kWarning;
}

std::string MonitorSnapshot::GetHealthMessage() const {
  if (!status.retry_error.empty()) return status.retry_error;
  if (!failure.empty()) return failure;
  std::vector<std::string> parts;
  if (!delay_reason.empty()) parts.push_back(delay_reason);
  if (const int64_t tables = std::ranges::count_if(status.tables, IsSuspended))
    parts.push_back(FormatCount(tables, "table") + " suspended");
  if (status.checkpoint.reject_count > 0)
    parts.push_back(FormatCount(status.checkpoint.reject_count, "row") + " rejected");
  return parts.empty() ? incomplete_summary : Join(parts);
}

Monitor::Monitor(PipelineConfig config)
    : config_(std::move(config)),
      source_(app::FormatEndpoint(config_.request.source)),
      target_(app::FormatEndpoint(config_.request.target.value_or(app::kDefaultTarget))) {
  shared_status_.Update([&](PipelineStatus& status) {
    status.name = config_.request.sync.name;
    status.streams_changes = config_.is_sync();
  });
}

void Monitor::BeginRun(bool after_failure) {
  const std::scoped_lock lock(mutex_);
  snapshot_.running_since = GetWallTime();
  snapshot_.next_run.reset();
  if (after_failure) ++snapshot_.restarts;
  shared_status_.Update([&](PipelineStatus& status) {
    cycles_at_begin_ = status.cycles.count;
    // These counters are per run.
    status.malformed_message_count = 0;
    for (TableStatus& table : status.tables) table.write_stats.rejected = 0;
  });
}

void Monitor::EndRun(RunResult run_result) {
  const std::scoped_lock lock(mutex_);
  shared_status_.Update([](PipelineStatus& status) {
    status.running = false;
    status.retry_error.clear();
  });
  const WallTime start_time = std::exchange(snapshot_.running_since, std::nullopt).value();
  if (run_result.status == RunStatus::kFailed) {
    snapshot_.failure = Error(ErrorKind::kFatal, run_result.problems).what();
  } else if (run_result.status != RunStatus::kInterrupted) {
    snapshot_.failure.clear();
    snapshot_.incomplete_summary =
        run_result.status == RunStatus::kIncomplete ? run_result.summary : "";
    if (run_result.status == RunStatus::kDone) snapshot_.last_success = GetWallTime();
  }
  run_result.report = TruncateUtf8(run_result.report, kMaxReportBytes);
  RecordRun({start_time, std::chrono::duration<double>(GetWallTime() - start_time).count(),
             std::move(run_result)},
            1);
}

void Monitor::RecordSkippedRuns(WallTime due, int64_t count) {
  const std::scoped_lock lock(mutex_);
  RecordRun(
      {.start_time = due,
       .run_result = {RunStatus::kSkipped, fmt::format("{} due before the previous run had ended",
                                                       FormatCount(count, "run"))}},
      count);
}

void Monitor::RecordRun(RunRecord run, int64_t count) {
  snapshot_.run_counts[run.run_result.status] += count;
  snapshot_.runs.push_front(std::move(run));
  if (snapshot_.runs.size() > kMaxRunRecords) snapshot_.runs.pop_back();
}

void Monitor::SetNextRun(std::optional<WallTime> next_run) {
  const std::scoped_lock lock(mutex_);
  snapshot_.next_run = next_run;
}

void Monitor::SetRetainedBytes(std::optional<int64_t> bytes) {
  const std::scoped_lock lock(mutex_);
  snapshot_.retained_bytes = bytes;
}

void Monitor::SetRejects(std::vector<Reject> rejects) {
  for (Reject& reject : rejects) reject.before = reject.after = {};
  const std::scoped_lock lock(mutex_);
  snapshot_.rejects = std::move(rejects);
}

void Monitor::RecordSample() {
  const std::scoped_lock lock(mutex_);
  const PipelineStatus status = shared_status_.Read();
  const WallTime now = GetWallTime();
  history_.Add(status, now);
  if (HasRecovered(status, now)) snapshot_.failure.clear();
}

// A sync that failed on a row will fail on that row again, and must not appear healthy in between.
bool Monitor::HasRecovered(const PipelineStatus& status, WallTime now) const {
  if (!config_.continuous() || snapshot_.failure.empty() || !status.running ||
      !snapshot_.running_since)
    return false;
  const double seconds = std::chrono::duration<double>(now - *snapshot_.running_since).count();
  const bool is_progressing =
      status.GetLagSeconds(now) && (status.cycles.count > cycles_at_begin_ ||
                                    status.checkpoint.as_of > *snapshot_.running_since);
  return seconds >= kMinRecoverySeconds &&
         (is_progressing || seconds > 2 * snapshot_.runs[0].seconds);
}

std::string Monitor::GetDelayReason(const MonitorSnapshot& snapshot, WallTime now) const {
  if (!snapshot.running_since) return "";
  if (config_.schedule && config_.schedule->GetNextTime(*snapshot.running_since) < now)
    return "the next run is due, and the previous run has not ended";
  const std::chrono::duration<double> max_lag =
      kLagWarningThreshold + config_.request.sync.interval.value_or(Duration());
  return config_.continuous() && snapshot.lag_seconds > max_lag.count()
             ? FormatSeconds(*snapshot.lag_seconds) + " behind"
             : "";
}

MonitorSnapshot Monitor::GetSnapshot() const {
  const std::scoped_lock lock(mutex_);
  MonitorSnapshot snapshot = snapshot_;
  snapshot.status = shared_status_.Read();
  const WallTime now = GetWallTime();
  snapshot.lag_seconds = snapshot.status.GetLagSeconds(now);
  snapshot.delay_reason = GetDelayReason(snapshot, now);
  return snapshot;
}

std::vector<MetricsSample> Monitor::GetSamples(TimeWindow window) const {
  const std::scoped_lock lock(mutex_);
  return history_.GetSamples(window);
}

}  // namespace tailrace::service
