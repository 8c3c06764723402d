#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/kafka/cluster.h"
#include "connectors/kafka/compacted_topic_store.h"
#include "model/state/state_repository.h"

namespace tailrace::kafka {

// A pipeline's record of a topic that it has written. Kept after the table leaves the pipeline.
struct TopicRecord {
  TableName table;
  TopicInfo info;
  int64_t epoch = 0;
  std::vector<std::string> dropped_columns;  // Still present in this epoch's older events.
  // By partition, an offset at or before this epoch's first event. Empty in the first epoch.
  std::vector<int64_t> start_offsets;
};

// The process that last acquired the pipeline lock.
struct OwnerRecord {
  std::string token;
  bool running = false;
};

inline std::string MakeTableKey(const TableSchema& table) { return "table/" + table.id; }

// Typed access to the keys of a state topic. See docs/connectors/kafka-target.md.
class KafkaStateStore final : public CompactedTopicStore {
 public:
  using CompactedTopicStore::CompactedTopicStore;

  [[nodiscard]] std::optional<PipelineState> ReadState() const;
  // The target checks the owners of `update` when it prepares a topic.
  void Save(const StateUpdate& update);

  [[nodiscard]] OwnerRecord ReadOwner() const;
  void SetOwner(const OwnerRecord& owner);
  // Returns the token in a state topic message, or nullopt if `key` is not the owner record's.
  static std::optional<std::string> ParseOwnerToken(std::string_view key, std::string_view text);

  [[nodiscard]] std::optional<TopicRecord> GetTopic(const std::string& topic) const;
  void SetTopic(const std::string& topic, const TopicRecord& record);

  // The ColumnFilter::ToString() that none of the topic's events violates. Empty if there is none.
  [[nodiscard]] std::string GetAuditedFilter(const std::string& topic) const;
  void SetAuditedFilter(const std::string& topic, const std::string& filter);
};

// Reads the pipelines whose state topics satisfy `is_selected`, without their queues.
std::vector<KafkaStateStore> ReadPipelines(
    Client& client, const std::function<bool(const std::string& topic)>& is_selected);

}  // namespace tailrace::kafka
