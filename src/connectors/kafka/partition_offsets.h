#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/kafka/cluster.h"
#include "feed/input.h"

namespace tailrace::kafka {

// The read position in one partition.
struct PartitionOffset {
  std::string stream;
  std::string topic_id_suffix;  // Changes when the topic is re-created.
  bool is_only_partition = true;
  int64_t next_offset = 0;

  // The remaining fields track compaction, which removes a delete after `tombstone_retention`.
  bool compacted = false;
  std::optional<Duration> tombstone_retention;  // Set if the topic is or may be compacted.
  WallTime caught_up_at;  // Messages from `next_offset` on are newer, or no row has been read.
  bool at_end = false;

  void MarkCaughtUp(WallTime time) { caught_up_at = std::max(caught_up_at, time); }
};

// Throws if compaction may have removed a delete between `cursor.next_offset` and `offset`.
void CheckCompactionGap(const PartitionOffset& cursor, int64_t offset, const Context& context);

// Tracks the partitions of the topics that match a URL's patterns.
class PartitionOffsets {
 public:
  using ByPartition = std::map<Partition, PartitionOffset>;

  explicit PartitionOffsets(const Url& url) : patterns_(Split(url.path, ',')) {}

  // Returns newly discovered partitions, and reads the stored position only if there are any.
  // Throws if a topic was re-created or has lost unread events.
  std::vector<Partition> DiscoverPartitions(Client& client, const feed::InputStartOptions& start,
                                            bool expects_new_topics);
  // Advances past the offsets that other processes have applied.
  void AdvanceTo(const Position& stored);

  [[nodiscard]] ByPartition& all() { return offsets_; }
  [[nodiscard]] const std::vector<std::string>& topics() const { return topics_; }
  [[nodiscard]] Position position() const;

 private:
  std::map<std::string, TopicInfo> FindTopics(Client& client) const;
  void LoadCompactionConfig(Client& client, const std::vector<Partition>& partitions);
  // Initializes new partitions to their stored offsets, or to 0.
  void RestoreOffsets(const std::vector<Partition>& partitions, const Position& stored,
                      WallTime as_of);
  void CheckAddedPartitions(const std::vector<Partition>& partitions, const Position& stored,
                            const Context& context) const;
  // Skips expired offsets if no row is lost or the loss is allowed. Otherwise throws.
  void CheckOffsets(Client& client, const std::vector<Partition>& partitions,
                    const std::map<std::string, TopicInfo>& topics, const Position& stored,
                    bool expects_new_topics);

  const std::vector<std::string> patterns_;
  std::vector<std::string> topics_;  // The matching topics that currently exist.
  ByPartition offsets_;
};

}  // namespace tailrace::kafka
