#include "copy/reconnecting_target.h"

#include <algorithm>

#include "common/reconnect.h"

namespace tailrace {

CommitInDoubtError::CommitInDoubtError(const Error& cause)
    : Error(ErrorKind::kFatal, {.message = "it is not known whether the last commit took effect: " +
                                           cause.diagnostics()[0].message,
                                .hint = "compare the source and target with `tailrace verify`",
                                .code = ErrorCode::kCommitInDoubt}) {}

Target& ReconnectingTarget::GetTarget() {
  if (target_) return *target_;
  std::unique_ptr<Target> target = connect_.target(context_);
  // Copies that store no rejected rows need no pipeline lock and may run concurrently.
  const bool needs_lock = options_.on_error == OnError::kSkipRow || target->state().Read();
  const std::optional<PipelineState> state =
      needs_lock ? target->state().LockAndRead() : std::nullopt;
  state_stored_ = state.has_value();
  state_ = state.value_or(PipelineState{.name = GetCopyPipelineName(options_.name)});
  return *(target_ = std::move(target));
}

RejectTracker& ReconnectingTarget::GetRejectTracker() {
  if (!rejects_) rejects_.emplace(GetTarget(), std::span<const TableState>(), start_time_);
  return *rejects_;
}

int64_t ReconnectingTarget::DeleteEarlierRejects(std::span<const CopyTable* const> tables) {
  const TargetInfo& info = GetTarget().info();
  int64_t dropped = 0;
  for (const TableState& earlier : state_.tables) {
    const auto same_target = [&](const CopyTable* table) {
      return NormalizeTableName(table->selected.target, info) ==
             NormalizeTableName(earlier.target, info);
    };
    if (std::ranges::any_of(tables, same_target))
      dropped += GetRejectTracker().Clear(earlier.schema->id);
  }
  return dropped;
}

void ReconnectingTarget::Commit(std::span<const CopyTable* const> tables) {
  PipelineState next = state_;
  for (const CopyTable* table : tables) {
    const SchemaPtr& schema = table->mapping.schema;
    std::erase_if(next.tables,
                  [&](const TableState& known) { return known.schema->id == schema->id; });
    const auto recent = GetRejectTracker().recent().find(schema->id);
    if (recent == GetRejectTracker().recent().end() || recent->second == 0) continue;
    next.tables.push_back(
        {.schema = schema,
         .target = table->selected.target,
         .phase = TablePhase::kStreaming,
         .load_mode = table->key_origins.empty() ? table->mode : LoadMode::kAppend});
  }
  const bool stores_state = state_stored_ || GetRejectTracker().size() > 0;
  CommitLog* const commit_log = target_->extensions().commit_log;
  const std::string transaction_id = commit_log != nullptr ? commit_log->GetTransactionId() : "";
  context_.RunStep("copy", [&] {
    try {
      stores_state ? target_->state().Commit(next) : target_->state().CommitRows();
      state_ = std::move(next);
      state_stored_ = stores_state;
    } catch (const Error& error) {
      if (transaction_id.empty() ||
          (error.kind() != ErrorKind::kTransient && error.kind() != ErrorKind::kStopped))
        throw;
      Disconnect();
      if (!HasCommitted(transaction_id, error)) throw;
    }
  });
}

bool ReconnectingTarget::HasCommitted(const std::string& transaction_id, const Error& cause) {
  Context uncancellable = context_;
  uncancellable.stop = {};
  std::optional<bool> committed;
  const auto query = [&] {
    committed =
        connect_.target(uncancellable)->extensions().commit_log->HasCommitted(transaction_id);
    return true;
  };
  try {
    RunWithReconnect(uncancellable, query, [](const Error& /*error*/) { return RetryState(); });
  } catch (const Error&) {
    throw CommitInDoubtError(cause);
  }
  if (!committed) throw CommitInDoubtError(cause);
  return *committed;
}

void ReconnectingTarget::Abort() {
  rejects_.reset();
  if (target_) target_->Abort();
}

void ReconnectingTarget::Disconnect() {
  rejects_.reset();
  target_.reset();
}

void ReconnectingTarget::Close() {
  if (!target_) return;
  if (state_stored_ && GetRejectTracker().size() == 0) target_->state().Delete();
  target_->Close();
}

}  // namespace tailrace
