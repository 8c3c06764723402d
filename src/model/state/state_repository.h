#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/state/pipeline_state.h"
#include "model/state/pipeline_status.h"

// How the checkpoint and the rest of a pipeline's state are stored in every kind of target.
namespace tailrace {

// What one commit changes in the stored state. A commit of rows alone changes nothing.
struct StateUpdate {
  // If set, the commit stores its checkpoint, and must fail with kFenced if another process has
  // stored one since this connection read the state.
  const PipelineState* pipeline = nullptr;
  bool is_new_pipeline = false;
  bool has_new_definition = false;
  // For the commit of an initial load: all of the pipeline's tables.
  std::span<const TableState> load_tables;

  std::vector<const TableState*> added;
  std::vector<const TableState*> changed;
  std::vector<const TableState*> removed;

  // The preconditions, which the next two methods check.
  std::vector<TableName> new_targets;       // No other pipeline may write to these tables.
  std::vector<const TableState*> expected;  // These states must still be stored.

  // `find_owner` returns the other pipeline that writes to a table, or an empty string.
  void CheckOwners(const std::function<std::string(const TableName&)>& find_owner) const;
  // `get_stored` returns the stored JSON of a table, which must not change before the commit, or an
  // empty string. Throws kTransient for an unexpected state.
  void CheckExpected(const std::function<std::string(const TableState&)>& get_stored) const;
};

// The storage of pipeline states in one kind of target. See docs/reference/state.md.
class StateBackend {
 public:
  virtual ~StateBackend() = default;

  virtual std::vector<PipelineStatus> ListPipelines() = 0;
  virtual std::optional<PipelineState> LoadState() = 0;
  virtual std::optional<PipelineState> LockAndLoadState() = 0;
  // Atomically commits `update` and all writes since Target::Begin(), if its preconditions hold.
  virtual void CommitUpdate(const StateUpdate& update) = 0;
  virtual void DeleteState() = 0;
};

// Reads and commits one pipeline's state. A pipeline's cycles and its initial loads commit
// concurrently, so each commit stores only the table states that it changed.
class StateRepository {
 public:
  explicit StateRepository(StateBackend& backend) : backend_(backend) {}
  StateRepository(const StateRepository&) = delete;
  StateRepository& operator=(const StateRepository&) = delete;

  // Returns the status of each pipeline in the target, including running ones. Like Read(), it does
  // not require the pipeline lock.
  std::vector<PipelineStatus> ListPipelines() { return backend_.ListPipelines(); }
  // Returns the last committed state.
  std::optional<PipelineState> Read() { return saved_ = backend_.LoadState(); }
  // Acquires the pipeline lock, held until the target's destruction, and returns the last committed
  // state. Creates no persistent objects.
  std::optional<PipelineState> LockAndRead() { return saved_ = backend_.LockAndLoadState(); }
  // The state as it was last read or committed, without later commits by initial loads.
  [[nodiscard]] const std::optional<PipelineState>& saved() const { return saved_; }

  // Atomically commits `state` and all writes since Target::Begin(). Fails if another process has
  // committed since LockAndRead().
  void Commit(const PipelineState& state);
  // Commits an initial load. Stores only the tables that differ in `after`, and fails if their
  // stored state no longer equals `before`. Requires only Read().
  void CommitTables(std::span<const TableState> before, std::span<const TableState> after);
  // Commits writes that have no state to store. Does not require the pipeline lock.
  void CommitRows() { backend_.CommitUpdate({}); }

  // Deletes the locked pipeline's state and rejects, and keeps the replicated rows.
  void Delete();

 private:
  StateBackend& backend_;
  std::optional<PipelineState> saved_;
};

Diagnostic DescribeOwnershipConflict(const TableName& target, const std::string& owner);

}  // namespace tailrace
