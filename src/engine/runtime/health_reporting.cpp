#include "engine/runtime/health_reporting.h"

#include <algorithm>

namespace tailrace {
namespace {

constexpr Duration kLagPollInterval(250);
constexpr double kMinReportedLagSeconds = 1;
constexpr Duration kStoreTimeout(3000);

}  // namespace

std::jthread StartLagReporter(const ConnectorFactory& connect, const SharedStatus& shared_status,
                              const Context& context) {
  return std::jthread([open_target = connect.target, &shared_status,
                       allowed_risks = context.allowed_risks](const std::stop_token& stop) {
    NullLogger log;
    Context reporter_context{.log = &log, .allowed_risks = allowed_risks};
    const std::stop_callback forward_stop(stop, [&] { reporter_context.stop.request_stop(); });
    std::unique_ptr<Target> target;  // Destroying it releases the lock.
    while (SleepUnlessStopped(stop, kLagPollInterval)) {
      const PipelineStatus status = shared_status.Read();
      if (status.GetLagSeconds(GetWallTime()) < kMinReportedLagSeconds ||
          !status.retry_error.empty()) {
        target.reset();
      } else if (!target) {
        try {
          target = open_target(reporter_context);
          target->locks().TryLock(AdvisoryLockKind::kLagging);
        } catch (const Error&) {
          target.reset();
          SleepUnlessStopped(stop, kHeartbeatInterval);
        }
      }
    }
  });
}

void StoreLastError(const ConnectorFactory& connect, const std::string& name,
                    const std::string& message, const SharedStatus& shared_status,
                    const Context& context) {
  NullLogger log;
  Context store_context{.log = &log, .allowed_risks = context.allowed_risks};
  const std::jthread timer([&](const std::stop_token& stop) {
    if (SleepUnlessStopped(stop, kStoreTimeout)) store_context.stop.request_stop();
  });
  try {
    const std::unique_ptr<Target> target = connect.target(store_context);
    const std::vector<PipelineStatus> pipelines = target->state().ListPipelines();
    const auto pipeline = std::ranges::find(pipelines, name, &PipelineStatus::name);
    if (pipeline == pipelines.end()) return;
    // Without locks in the target, a commit would fence a process that runs on another machine.
    const bool has_locks = !target->info().append_only && !target->info().idle_checkpoint_interval;
    if (!shared_status.has_acquired_lock() && (pipeline->running || !has_locks)) return;
    std::optional<PipelineState> state = target->state().LockAndRead();
    if (!state) return;
    if (std::exchange(state->definition.last_error, message) != message) {
      target->Begin();
      target->state().Commit(*state);
    }
    target->Close();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller reports the first error.
  }
}

}  // namespace tailrace
