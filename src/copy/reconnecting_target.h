#pragma once

#include <memory>
#include <optional>
#include <span>

#include "copy/plan.h"
#include "engine/apply/reject_tracker.h"
#include "model/spi/connector_factory.h"

namespace tailrace {

// Thrown when the outcome of a commit cannot be determined.
class CommitInDoubtError : public Error {
 public:
  explicit CommitInDoubtError(const Error& cause);
};

// The target of a copy, across reconnections. Stores pipeline state in the target only if there are
// rejected rows.
class ReconnectingTarget {
 public:
  ReconnectingTarget(const ConnectorFactory& connect, const TransferOptions& options,
                     const Context& context)
      : connect_(connect), options_(options), context_(context) {}

  // Connect if necessary. The references are valid until the next Disconnect(), Abort() or
  // Commit().
  Target& GetTarget();
  RejectTracker& GetRejectTracker();
  Checkpoint& checkpoint() { return state_.checkpoint; }

  // Deletes the rejected rows of earlier copies into `tables` and returns their count, since
  // retrying them must not overwrite a later copy. Call within the first transaction for `tables`.
  int64_t DeleteEarlierRejects(std::span<const CopyTable* const> tables);

  // If the response is lost, queries the outcome on a new connection. Throws if the commit did not
  // take effect or remains in doubt.
  void Commit(std::span<const CopyTable* const> tables);
  void Abort();
  void Disconnect();
  void Close();

 private:
  bool HasCommitted(const std::string& transaction_id, const Error& cause);

  const ConnectorFactory& connect_;
  const TransferOptions& options_;
  const Context& context_;
  const WallTime start_time_ = GetWallTime();
  std::unique_ptr<Target> target_;
  std::optional<RejectTracker> rejects_;
  PipelineState state_;
  bool state_stored_ = false;  // The target contains the pipeline state.
};

}  // namespace tailrace
