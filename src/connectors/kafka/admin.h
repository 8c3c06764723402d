#pragma once

#include <map>
#include <string>
#include <vector>

#include "connectors/kafka/cluster.h"

// Administrative requests about topics.
namespace tailrace::kafka {

struct TopicConfig {
  size_t max_message_bytes = SIZE_MAX;
  bool compacted = false;
  bool expires = false;
  Duration tombstone_retention = std::chrono::hours(24);  // delete.retention.ms
};

// Returns the configuration of each of `topics`, which must exist.
std::map<std::string, TopicConfig> GetTopicConfigs(Client& client,
                                                   const std::vector<std::string>& topics);

// Creates `topic`. An existing topic is left unchanged.
TopicInfo CreateTopic(Client& client, const std::string& topic, int partitions,
                      const Settings& settings);

void DeleteTopic(Client& client, const std::string& topic);

}  // namespace tailrace::kafka
