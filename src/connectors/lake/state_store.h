#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/lake/transaction.h"
#include "model/spi/metadata_stores.h"
#include "model/state/state_repository.h"

namespace tailrace::lake {

// Stores one pipeline's state, queues and rejects in a lake. See docs/connectors/lake.md.
class LakeStateStore final : public RejectStore, public QueueStore {
 public:
  LakeStateStore(LakeClient& client, LakeTransaction& transaction, std::string pipeline)
      : client_(client), transaction_(transaction), name_(std::move(pipeline)) {}

  static PipelineState ParseState(const std::string& name, const StoredPipeline& stored);
  std::optional<PipelineState> Load();
  // Throws if the preconditions of `update` do not hold. Call MarkCommitted() after the commit.
  void Save(const StateUpdate& update, bool running, LakeMetadata& metadata);
  void MarkCommitted() { revision_ = next_revision_; }
  // Returns true if the state from the last Save() is still stored and marked as running.
  [[nodiscard]] bool IsMarkedRunning(const LakeMetadata& metadata) const;
  void DeleteState(LakeMetadata& metadata) const;
  // The position up to which the source has been read.
  Position GetStoredPosition();

  // Lets the commit remove queue objects that an earlier process staged but never committed.
  void InvalidateStagedQueueObjects() { transaction_.GuardRevision(GetQueueResource()); }

  void Append(const std::string& queue, const std::string& text) override;
  std::vector<int64_t> ListIds(const std::string& queue) override;
  std::string Fetch(const std::string& queue, int64_t id) override;
  void Remove(const std::string& queue, int64_t id) override;
  void Clear(const std::string& queue) override;

  std::vector<int64_t> ListIds(size_t limit) override;
  std::vector<Reject> Fetch(std::span<const int64_t> ids) override;
  void Update(std::span<const Reject> added, std::span<const int64_t> removed) override;

 private:
  const StoredPipeline& GetStoredPipeline();
  [[nodiscard]] std::string GetQueueResource() const { return "the queues of pipeline " + name_; }
  std::string GetQueueObjectName(const std::string& queue, int64_t id);
  std::string FetchObject(const std::string& object);

  LakeClient& client_;
  LakeTransaction& transaction_;
  const std::string name_;
  int64_t revision_ = 0;
  int64_t next_revision_ = 0;
};

}  // namespace tailrace::lake
