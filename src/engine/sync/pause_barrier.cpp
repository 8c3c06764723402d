#include "engine/sync/pause_barrier.h"

#include <fmt/format.h>

#include <algorithm>

namespace tailrace {
namespace {

constexpr Duration kPausePollInterval(25);

// Reloads the checkpoint, which a repair by `verify` may have advanced.
void RefreshCheckpoint(PipelineContext& pipeline) {
  const ConnectionLease lease = pipeline.AcquireConnection();
  PipelineState& state = pipeline.state;
  const std::vector<PipelineStatus> stored = pipeline.connections.target.state().ListPipelines();
  const auto stored_status = std::ranges::find(stored, state.name, &PipelineStatus::name);
  if (stored_status != stored.end() &&
      stored_status->checkpoint.written_at == state.checkpoint.written_at)
    return;
  // State that a load has stored in the meantime must not be mistaken for this thread's.
  if (stored_status == stored.end() || std::ranges::any_of(state.tables, &TableState::needs_load))
    throw RestartFromCheckpoint();
  state.checkpoint = pipeline.connections.target.state().Read().value().checkpoint;
}

}  // namespace

void ServePauses(PipelineContext& pipeline,
                 const std::function<void(const Position&)>& stream_until) {
  LockService& locks = pipeline.connections.target.locks();
  const auto with_lease = [&](const auto& operation) {
    const ConnectionLease lease = pipeline.AcquireConnection();
    return operation();
  };
  const auto is_pause_requested = [&] {
    return with_lease([&] { return locks.IsLocked(AdvisoryLockKind::kPauseRequested); });
  };
  const auto signal_paused = [&] {
    while (!with_lease([&] { return locks.TryLock(AdvisoryLockKind::kPaused); }))
      pipeline.context.Sleep(kPausePollInterval);
  };
  const auto resume = [&] {
    with_lease([&] { locks.Unlock(AdvisoryLockKind::kPaused); });
    RefreshCheckpoint(pipeline);
  };
  while (is_pause_requested()) {
    with_lease([&] { locks.ClearPauseRequest(); });
    signal_paused();
    for (SlowWaitTimer timer; is_pause_requested(); pipeline.context.Sleep(kPausePollInterval)) {
      if (timer.ShouldLog())
        pipeline.context.log->Info("waiting for `tailrace verify`, which has paused the pipeline");
      const std::optional<std::string> request =
          with_lease([&] { return locks.GetPauseRequest(); });
      if (!request) continue;
      // The paused lock is released while streaming, because a source schema change may abort it.
      resume();
      stream_until(ParsePosition(*request));
      signal_paused();
      with_lease([&] {
        // If the requester has exited, another one may have replaced the request.
        if (locks.GetPauseRequest() == request) locks.ClearPauseRequest();
      });
    }
    resume();
  }
}

PauseBarrier::PauseBarrier(Target& target, const Context& context)
    : target_(target), context_(context) {
  paused_ =
      WaitUntil("another verify to release its pause",
                [&] { return target.locks().TryLock(AdvisoryLockKind::kPauseRequested); }) &&
      WaitUntil("it to pause", [&] { return target.locks().IsLocked(AdvisoryLockKind::kPaused); });
}

PauseBarrier::~PauseBarrier() {
  try {
    target_.locks().Unlock(AdvisoryLockKind::kPauseRequested);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): released on disconnect.
  }
}

std::optional<PipelineState> PauseBarrier::AdvanceTo(const Position& position,
                                                     const ChangeLog& log) {
  if (!paused_) return std::nullopt;
  target_.locks().PutPauseRequest(ToJson(position));
  if (!WaitUntil("it to catch up", [&] { return !target_.locks().GetPauseRequest(); }))
    return std::nullopt;
  std::optional<PipelineState> state = target_.state().Read();
  const bool arrived =
      state && state->checkpoint.position && log.Covers(*state->checkpoint.position, position);
  return arrived ? state : std::nullopt;
}

bool PauseBarrier::WaitUntil(const char* description, const std::function<bool()>& is_done) {
  for (SlowWaitTimer timer; !is_done(); context_.Sleep(kPausePollInterval)) {
    if (!target_.locks().IsLocked(AdvisoryLockKind::kPipeline)) return false;
    if (timer.ShouldLog())
      context_.log->Info(fmt::format("the pipeline is running; waiting for {}", description));
  }
  return true;
}

}  // namespace tailrace
