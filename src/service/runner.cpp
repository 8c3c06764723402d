#include "service/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "app/json_output.h"
#include "common/retry_policy.h"
#include "common/strings.h"

namespace tailrace::service {
namespace {

// `max_attempts` does not apply to a continuous pipeline. Without it, a retrying nightly copy could
// replace its target at any time of day.
constexpr RetryPolicy kRestartPolicy{.initial_delay = std::chrono::seconds(1),
                                     .max_delay = std::chrono::seconds(60),
                                     .max_attempts = 5};

class PipelineRunner {
 public:
  PipelineRunner(Monitor& monitor, const RunFunction& run_function, const Context& context)
      : monitor_(monitor),
        config_(monitor.config()),
        run_function_(run_function),
        log_(config_.name, *context.log),
        context_{&log_, context.stop, context.failpoint} {
    context_.allowed_risks->Add(config_.request.sync.allowed_risks);
  }

  RunStatus Run() {
    if (!config_.schedule) return RunWithRetries(WallTime::max());
    const CronSchedule& schedule = *config_.schedule;
    for (WallTime due = schedule.GetNextTime(GetWallTime()); !context_.stop.stop_requested();) {
      log_.Info("the next run is at " + app::FormatIsoTime(due));
      if (!SleepUntil(due)) break;
      // After a system suspend, one run replaces all the runs that were due.
      const WallTime next = schedule.GetNextTime(std::max(due, GetWallTime()));
      RunWithRetries(next);
      due = SkipMissedRuns(schedule, next);
    }
    return RunStatus::kDone;
  }

 private:
  RunStatus RunWithRetries(WallTime next_run) {
    int recent_failure_count = 0;
    for (int attempt = 1;; ++attempt) {
      const Clock::time_point start_time = Clock::now();
      monitor_.BeginRun(/*after_failure=*/attempt > 1);
      const RunResult run_result = RunOnce(config_.request);
      monitor_.EndRun(run_result);
      LogResult(run_result);
      if (run_result.status != RunStatus::kFailed) return run_result.status;

      if (Clock::now() - start_time > kRestartPolicy.max_delay) recent_failure_count = 0;
      const Duration restart_delay = kRestartPolicy.GetDelay(++recent_failure_count);
      const WallTime restart_time = GetWallTime() + restart_delay;
      if (!run_result.is_retry_safe) {
        log_.Warn("the run is not retried, since a part of it may be committed");
        return RunStatus::kFailed;
      }
      if (restart_time >= next_run ||
          (!config_.continuous() && !kRestartPolicy.AllowsRetry(attempt))) {
        log_.Warn("this run is aborted");
        return RunStatus::kFailed;
      }
      log_.Info(fmt::format("restarting in {} s", restart_delay / std::chrono::seconds(1)));
      if (!SleepUntil(restart_time)) return RunStatus::kFailed;
    }
  }

  RunResult RunOnce(const app::Request& request) {
    RunResult run_result;
    try {
      ThrowIfPipe(request.source);
      run_result = run_function_(request, context_, monitor_.shared_status());
    } catch (const Error& error) {
      run_result = {.status = RunStatus::kFailed, .problems = error.diagnostics()};
    } catch (const std::exception& error) {
      run_result = {.status = RunStatus::kFailed,
                    .problems = {{.message = error.what()}},
                    .is_retry_safe = request.command != app::Command::kCopy};
    }
    if (run_result.status == RunStatus::kFailed && context_.stop.stop_requested())
      run_result.status = RunStatus::kInterrupted;
    // Omits a sync's per-table counts, which are cumulative over all of its runs.
    if (request.command == app::Command::kSync && !run_result.report.empty())
      run_result.report = run_result.summary + "\n";
    if (run_result.summary.empty() && !run_result.problems.empty())
      run_result.summary =
          Diagnostic{run_result.problems[0].message, run_result.problems[0].location}.ToString();
    return run_result;
  }

  void LogResult(const RunResult& run_result) {
    if (run_result.status == RunStatus::kDone || run_result.status == RunStatus::kInterrupted)
      return log_.Info(run_result.summary);
    for (const std::string& line : Split(run_result.report, '\n')) {
      if (!line.empty()) log_.Info(line);
    }
    for (const Diagnostic& problem : run_result.problems) {
      log_.Warn("failed: " + problem.ToString());
      log_.Info(fmt::format("code: {}", GetName(problem.code)));
    }
  }

  WallTime SkipMissedRuns(const CronSchedule& schedule, WallTime first) {
    int64_t skipped = 0;
    WallTime due = first;
    for (const WallTime now = GetWallTime(); due < now; due = schedule.GetNextTime(due)) ++skipped;
    if (skipped == 0) return due;
    monitor_.RecordSkippedRuns(first, skipped);
    log_.Warn(fmt::format("skipped {}, since the previous run had not ended",
                          FormatCount(skipped, "run")));
    return due;
  }

  // Returns false if a stop is requested first. Rereads the wall clock periodically, since it may
  // be adjusted.
  bool SleepUntil(WallTime time) {
    monitor_.SetNextRun(time);
    do {
      const auto remaining = std::chrono::ceil<Duration>(time - GetWallTime());
      if (!SleepUnlessStopped(context_.stop.get_token(),
                              std::clamp(remaining, Duration(0), Duration(5000)))) {
        monitor_.SetNextRun(std::nullopt);
        return false;
      }
    } while (GetWallTime() < time);
    return true;
  }

  Monitor& monitor_;
  const PipelineConfig& config_;
  const RunFunction& run_function_;
  PrefixLogger log_;
  const Context context_;
};

}  // namespace

RunStatus RunPipelines(std::deque<Monitor>& pipelines, const RunFunction& run_function,
                       const Context& context) {
  std::vector<RunStatus> results(pipelines.size(), RunStatus::kDone);
  std::vector<std::jthread> threads;
  threads.reserve(pipelines.size());
  for (size_t index = 0; index < pipelines.size(); ++index) {
    threads.emplace_back([&, index] {
      const RunStatus status = PipelineRunner(pipelines[index], run_function, context).Run();
      if (!pipelines[index].config().continuous()) results[index] = status;
    });
  }
  threads.clear();
  return std::ranges::max(results);
}

}  // namespace tailrace::service
