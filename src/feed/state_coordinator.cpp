#include "feed/state_coordinator.h"

#include <fmt/format.h>

#include "common/random_id.h"
#include "engine/apply/run_state.h"
#include "engine/reconcile/preflight.h"
#include "engine/reconcile/table_selector.h"
#include "feed/exclusions.h"

namespace tailrace::feed {

FeedStateCoordinator::FeedStateCoordinator(const ConnectorFactory& connect,
                                           const SyncOptions& options, InputInfo input,
                                           Context context)
    : connect_(connect),
      options_(options),
      input_(std::move(input)),
      context_(std::move(context)),
      new_pipeline_id_(options.recopy.empty() ? "" : GenerateRandomId()) {}

bool FeedStateCoordinator::Load() {
  if (loaded_) return false;
  if (target_) {
    SetStoredState(target_->state().Read());
  } else {
    std::unique_ptr<Target> target = connect_.target(context_);
    MultiWriter* const multi_writer = target->extensions().multi_writer;
    shared_ = input_.partitioned && multi_writer != nullptr && multi_writer->EnableMultiWriter();
    if (unregistered_)
      CheckSourceBeforeLocking(
          *target, {.identity = input_.identity, .display_name = input_.display}, options_);
    holds_lock_ = !shared_ || reinitializes();
    std::optional<PipelineState> stored =
        holds_lock_ ? target->state().LockAndRead() : target->state().Read();
    target_ = std::move(target);
    SetStoredState(std::move(stored));
  }
  loaded_ = true;
  MaintainLock();
  return true;
}

void FeedStateCoordinator::LoadReadOnly() {
  target_ = connect_.target(context_);
  SetStoredState(target_->state().Read());
}

void FeedStateCoordinator::SetStoredState(std::optional<PipelineState> stored) {
  PipelineState next = stored.value_or(PipelineState{.name = options_.name});
  PipelineDefinition& definition = next.definition;
  if (!unregistered_) {
    if (definition.id != state_.definition.id ||
        definition.selection != state_.definition.selection) {
      throw Error(
          ErrorKind::kFatal,
          {.message = fmt::format("pipeline '{}' has been dropped, or started with other options",
                                  options_.name),
           .hint = "start all of its processes with the same options",
           .code = ErrorCode::kUnknownPipeline});
    }
    for (const auto& [stream, token] : stored_->checkpoint.position.value_or(Position())) {
      if (GetOffset(next.checkpoint.position, stream) >= ParseOffset(token)) continue;
      throw Error(ErrorKind::kFatal,
                  {.message = "the target has lost commits that it had confirmed",
                   .hint = "run the command again, to resume from the target's current position"});
    }
  } else {
    const bool restarts = !new_pipeline_id_.empty() && definition.id != new_pipeline_id_;
    if (stored && !restarts && definition.source_identity != input_.identity)
      ThrowIfAnyError({DescribeSourceMismatch(next, {.display_name = input_.display})});
    renamed_ = definition.source != input_.display;
    context_.allowed_risks->Add(definition.allowed_risks);
    definition = {.id = restarts ? new_pipeline_id_ : definition.id,
                  .source_identity = input_.identity,
                  .source = input_.display,
                  .selection = MergeSelection(definition.selection, options_.selection),
                  .allowed_risks = context_.allowed_risks->GetNames(),
                  .applied_recopy = options_.recopy_in_file.value_or(definition.applied_recopy)};
    if (definition.id.empty()) definition.id = GenerateRandomId();
    if (restarts) {
      next.checkpoint.position.reset();
      next.checkpoint.epochs.clear();
      std::erase_if(next.checkpoint.feed_state, [](const auto& entry) {
        return !entry.first.starts_with(kRenamePrefix) && !entry.first.starts_with(kMatchedPrefix);
      });
      for (TableState& table : next.tables)
        std::erase_if(table.snapshot_position,
                      [](const auto& entry) { return entry.first != "feed"; });
    }
    rewinds_ = false;
    if (next.checkpoint.position &&
        MaySelectMoreTables(stored->definition.selection, definition.selection))
      PlanRewind(next);
    unregistered_ = !stored || stored->definition != definition;
  }
  state_ = std::move(next);
  stored_ = std::move(stored);
  if (stored_) stored_->tables.clear();
}

// Tables that are already replicated skip the events up to the current position.
void FeedStateCoordinator::PlanRewind(PipelineState& state) {
  if (!input_.replayable) {
    if (context_.Allows(Risk::kPartialHistory)) return;
    ThrowIfAnyError({AddAllowHint({.message = "--table or --exclude now selects more tables, whose "
                                              "earlier events a pipe cannot replay",
                                   .hint = "send the whole feed again, and add --recopy '*'"})});
  }
  const auto advance = [](std::string& token, const std::string& other) {
    if (ParseOffset(other) >= ParseOffset(token)) token = other;
  };
  for (const auto& [stream, token] : *state.checkpoint.position) {
    if (stream.starts_with('#')) continue;
    advance(state.checkpoint.feed_state[kRereadPrefix + stream], token);
    for (TableState& table : state.tables) {
      if (!table.snapshot_position.empty()) advance(table.snapshot_position[stream], token);
    }
  }
  // Any other table is read from the start, even if an earlier selection included it.
  std::erase_if(state.checkpoint.feed_state, [&](const auto& entry) {
    const std::string& key = entry.first;
    if (!key.starts_with(kDeliveredPrefix) && !key.starts_with(kHistoryPrefix) &&
        !key.starts_with(kReplayPrefix))
      return false;
    const size_t id_start = key.find(' ') + 1;
    return FindTable(state.tables, key.substr(id_start, key.rfind(' ') - id_start)) == nullptr;
  });
  state.checkpoint.position.reset();
  rewinds_ = true;
}

void FeedStateCoordinator::Discard(bool disconnect) {
  loaded_ = false;
  if (disconnect) {
    altering_ = false;
    target_.reset();
  } else if (target_) {
    target_->Abort();
    EndAltering();
  }
}

bool FeedStateCoordinator::HasConflictingCommit(std::span<const std::string> streams) {
  if (!shared_) return false;
  Discard(/*disconnect=*/true);
  return ConflictsWith(connect_.target(context_)->state().Read(), streams);
}

// One process holds the pipeline lock, so that others can see that the pipeline is running.
void FeedStateCoordinator::MaintainLock() {
  target_->locks().ThrowIfFenced();
  if (!shared_ || Clock::now() < next_lock_attempt_) return;
  next_lock_attempt_ = Clock::now() + std::chrono::seconds(1);
  holds_lock_ = holds_lock_ || target_->locks().TryLock(AdvisoryLockKind::kPipeline);
}

void FeedStateCoordinator::BeginAltering() {
  if (!shared_) return;
  for (SlowWaitTimer timer; !target_->locks().TryLock(AdvisoryLockKind::kAltering);
       context_.Sleep(Duration(20))) {
    if (timer.ShouldLog())
      context_.log->Info("waiting for another process, which alters the tables");
  }
  altering_ = true;
  if (ConflictsWith(target_->state().Read(), {})) throw RestartFromCheckpoint();
}

void FeedStateCoordinator::EndAltering() {
  if (std::exchange(altering_, false)) target_->locks().Unlock(AdvisoryLockKind::kAltering);
}

void FeedStateCoordinator::LockState(std::span<const std::string> streams) {
  if (!shared_ || !stored_) return;
  std::optional<PipelineState> latest = target_->extensions().multi_writer->LockState();
  if (ConflictsWith(latest, streams) ||
      (rewinds() && latest->checkpoint.position != stored_->checkpoint.position))
    throw RestartFromCheckpoint();
  if (!reinitializes() && !rewinds()) state_.checkpoint = latest->checkpoint;
  stored_ = std::move(latest);
}

void FeedStateCoordinator::Commit(std::string_view step) {
  state_.checkpoint.written_at = std::max(state_.checkpoint.written_at, GetWallTime());
  context_.RunStep(step, [&] { target_->state().Commit(state_); });
  stored_ = {.definition = state_.definition, .checkpoint = state_.checkpoint};
  unregistered_ = false;
}

bool FeedStateCoordinator::ConflictsWith(const std::optional<PipelineState>& latest,
                                         std::span<const std::string> streams) const {
  if (!latest || !stored_) return latest.has_value() != stored_.has_value();
  const auto has_moved = [&](const std::string& stream) {
    return GetOffset(latest->checkpoint.position, stream) !=
           GetOffset(stored_->checkpoint.position, stream);
  };
  return latest->definition != stored_->definition ||
         latest->checkpoint.generation != stored_->checkpoint.generation ||
         std::ranges::any_of(streams, has_moved);
}

}  // namespace tailrace::feed
