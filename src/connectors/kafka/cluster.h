#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "connectors/kafka/client.h"

// Cluster metadata requests. They block and throw like Client::WaitUntil().
namespace tailrace::kafka {

struct TopicInfo {
  std::string id;  // Changes when the topic is re-created. Empty before Kafka 2.8.
  int partition_count = 0;

  bool operator==(const TopicInfo&) const = default;
};

struct Partition {
  std::string topic;
  int index = 0;

  auto operator<=>(const Partition&) const = default;
};

enum class Watermark : uint8_t {
  kLow,     // The first offset that is retained.
  kStable,  // The first offset of the oldest open transaction, or else kHigh.
  kHigh,    // The offset after the last message, committed or not.
};

std::string GetClusterId(Client& client);

// Returns the sorted names of the topics that the user may describe.
std::vector<std::string> ListTopics(Client& client);

// Topics that do not exist are omitted from the result.
std::map<std::string, TopicInfo> DescribeTopics(Client& client,
                                                const std::vector<std::string>& topics);

std::map<Partition, int64_t> GetWatermarks(Client& client, const std::vector<Partition>& partitions,
                                           Watermark watermark);

std::vector<Partition> ListPartitions(const std::string& topic, const TopicInfo& info);
// Returns the high watermark of each of the topic's partitions, in order.
std::vector<int64_t> GetEndOffsets(Client& client, const std::string& topic, const TopicInfo& info);

}  // namespace tailrace::kafka
