#include "verify/consistent_snapshot.h"

#include <algorithm>
#include <thread>

#include "engine/reconcile/preflight.h"
#include "verify/spooled_snapshot.h"

namespace tailrace {
namespace {

// A snapshot waits for the source's open transactions, and the pipeline is paused meanwhile.
constexpr Duration kInitialSnapshotTimeout(1000);

bool IsLoading(const TableState& table) {
  return !table.queue.empty() && table.suspension_reason.empty();
}

bool IsTableUnchanged(const TableState& left, const TableState& right) {
  return left.target == right.target && left.snapshot_position == right.snapshot_position &&
         !IsLoading(right) && DescribeSchemaChanges(*left.schema, *right.schema).empty();
}

// Returns false if `timeout` expires.
bool TryTakeSnapshot(const SnapshotFactory& snapshot_factory, Duration timeout,
                     const Context& context, ConsistentSnapshot& result) {
  const Context snapshot_context{.log = context.log, .allowed_risks = context.allowed_risks};
  result.forward_stop = std::make_unique<std::stop_callback<std::function<void()>>>(
      context.stop.get_token(), [stop = snapshot_context.stop] { stop.request_stop(); });
  try {
    const std::jthread timer([&](const std::stop_token& done) {
      if (SleepUnlessStopped(done, timeout)) snapshot_context.stop.request_stop();
    });
    result.snapshot = snapshot_factory(snapshot_context);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kStopped) throw;
  }
  context.ThrowIfStopped();
  return !snapshot_context.stop.stop_requested();
}

}  // namespace

std::optional<PipelineState> WaitForTableLoads(Target& target, const Context& context) {
  for (SlowWaitTimer wait_timer;; context.Sleep(Duration(200))) {
    std::optional<PipelineState> state = target.state().Read();
    if (!state || std::ranges::none_of(state->tables, IsLoading) ||
        !target.locks().IsLocked(AdvisoryLockKind::kPipeline))
      return state;
    if (wait_timer.ShouldLog()) {
      context.log->Info("waiting for the pipeline to copy " +
                        std::ranges::find_if(state->tables, IsLoading)->schema->name.ToString());
    }
  }
}

std::optional<ConsistentSnapshot> TakeConsistentSnapshot(Source& source, Target& target,
                                                         const PipelineState& state,
                                                         std::span<const SchemaPtr> tables,
                                                         const ScanRequest* spooled_scan,
                                                         const Context& context) {
  const auto log = source.OpenLog(MakeSubscription(state, {}));
  const SnapshotFactory snapshot_factory = log->MakeSnapshotFactory(tables);
  for (Duration timeout = kInitialSnapshotTimeout;; timeout *= 2) {
    ConsistentSnapshot result{.pause = std::make_unique<PauseBarrier>(target, context)};
    if (TryTakeSnapshot(snapshot_factory, timeout, context, result)) {
      if (spooled_scan != nullptr) result.snapshot = SpoolScan(*result.snapshot, *spooled_scan);
      const std::optional<PipelineState> paused_state =
          result.pause->AdvanceTo(result.snapshot->position(), *log);
      if (!paused_state ||
          !std::ranges::equal(state.tables, paused_state->tables, IsTableUnchanged))
        return std::nullopt;
      return result;
    }
    // Waits for the source's open transactions to end while the pipeline runs.
    result.pause.reset();
    snapshot_factory(context);
  }
}

}  // namespace tailrace
