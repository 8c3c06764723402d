#pragma once

#include <memory>
#include <optional>

#include "feed/input.h"
#include "model/plan/transfer_options.h"
#include "model/spi/connector_factory.h"

namespace tailrace::feed {

// Coordinates a feed pipeline's state in the target with other processes of the pipeline. They
// exclude each other only while committing or altering tables.
class FeedStateCoordinator {
 public:
  // Does not connect. The arguments must outlive the coordinator.
  FeedStateCoordinator(const ConnectorFactory& connect, const SyncOptions& options, InputInfo input,
                       Context context);

  // Connects and reads the state, unless it is still loaded. Returns true if it read the state.
  bool Load();
  // Connects and reads the state without the pipeline lock, for a dry run.
  void LoadReadOnly();
  // Aborts the transaction and invalidates the state. With `disconnect`, also closes the
  // connection.
  void Discard(bool disconnect);
  // After a failure: returns true if another process has committed a change that affects `streams`.
  bool HasConflictingCommit(std::span<const std::string> streams);
  // Checks the pipeline lock, and acquires it if it is free. Call between cycles.
  void MaintainLock();

  [[nodiscard]] Target& target() const { return *target_; }
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] bool connected() const { return target_ != nullptr; }
  [[nodiscard]] bool loaded() const { return loaded_; }
  [[nodiscard]] bool shared() const { return shared_; }
  // The state, with this run's pipeline definition.
  [[nodiscard]] PipelineState& state() { return state_; }
  // True if this run's definition is not yet stored.
  [[nodiscard]] bool unregistered() const { return unregistered_; }
  // True if the unstored definition reinitializes the pipeline with --recopy.
  [[nodiscard]] bool reinitializes() const { return unregistered_ && !new_pipeline_id_.empty(); }
  // True if the input's URL or path differs from the stored definition's.
  [[nodiscard]] bool renamed() const { return renamed_; }
  // True if the unstored definition selects more tables, so the feed is reread from its start.
  [[nodiscard]] bool rewinds() const { return unregistered_ && rewinds_; }
  // Return the last committed values.
  [[nodiscard]] TableSelection GetStoredSelection() const {
    return stored_ ? stored_->definition.selection : TableSelection();
  }
  [[nodiscard]] Position GetStoredPosition() const {
    return stored_ ? stored_->checkpoint.position.value_or(Position()) : Position();
  }

  // Prevents other processes from altering tables until EndAltering() or Discard(). Throws
  // RestartFromCheckpoint if one just did.
  void BeginAltering();
  void EndAltering();
  // In a transaction: blocks other processes' commits, and merges their progress. Throws
  // RestartFromCheckpoint if they have written any of `streams`, or changed the tables or the
  // rejects.
  void LockState(std::span<const std::string> streams);
  // Call after LockState(). Commits between the failpoints before-STEP and after-STEP.
  void Commit(std::string_view step);

 private:
  void SetStoredState(std::optional<PipelineState> stored);
  void PlanRewind(PipelineState& state);
  [[nodiscard]] bool ConflictsWith(const std::optional<PipelineState>& latest,
                                   std::span<const std::string> streams) const;

  const ConnectorFactory& connect_;
  const SyncOptions& options_;
  const InputInfo input_;
  const Context context_;
  const std::string new_pipeline_id_;  // For --recopy.

  std::unique_ptr<Target> target_;
  bool shared_ = false;
  bool holds_lock_ = false;
  bool altering_ = false;
  bool loaded_ = false;
  Clock::time_point next_lock_attempt_;

  PipelineState state_;
  std::optional<PipelineState> stored_;  // Without its tables.
  bool unregistered_ = true;
  bool renamed_ = false;
  bool rewinds_ = false;
};

}  // namespace tailrace::feed
