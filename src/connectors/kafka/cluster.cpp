#include "connectors/kafka/cluster.h"

#include <algorithm>
#include <span>

#include "common/map_to_vector.h"

namespace tailrace::kafka {
namespace {

// Returns true for the errors that follow topic creation or a leader change.
bool IsLeaderUnavailable(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION ||
         code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE ||
         code == RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
}

}  // namespace

std::string GetClusterId(Client& client) {
  const Event result = client.SendAdminRequest(
      "describe the cluster", std::bind_front(rd_kafka_DescribeCluster, client.get()));
  return OrEmpty(rd_kafka_DescribeCluster_result_cluster_id(result.get()));
}

std::vector<std::string> ListTopics(Client& client) {
  // rd_kafka_metadata() cannot be interrupted, so wait for a broker first and use short timeouts.
  GetClusterId(client);
  const rd_kafka_metadata_t* found = nullptr;
  int timeout_ms = 500;
  client.WaitUntil("list the topics", [&] {
    const rd_kafka_resp_err_t code =
        rd_kafka_metadata(client.get(), /*all_topics=*/1, nullptr, &found, timeout_ms);
    timeout_ms = std::min(2 * timeout_ms, 4000);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
      client.context().Sleep(Duration(Client::kPollIntervalMs));
    return code == RD_KAFKA_RESP_ERR_NO_ERROR;
  });
  const UniqueHandle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata(found);
  std::vector<std::string> topics;
  for (const auto& topic : std::span(metadata->topics, metadata->topic_cnt))
    topics.emplace_back(topic.topic);
  std::ranges::sort(topics);
  return topics;
}

std::map<std::string, TopicInfo> DescribeTopics(Client& client,
                                                const std::vector<std::string>& topics) {
  std::map<std::string, TopicInfo> described;
  if (topics.empty()) return described;
  std::vector<const char*> names = MapToVector(topics, &std::string::c_str);
  const UniqueHandle<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection(
      rd_kafka_TopicCollection_of_topic_names(names.data(), names.size()));
  const Event result = client.SendAdminRequest(
      "describe topics", std::bind_front(rd_kafka_DescribeTopics, client.get(), collection.get()));
  for (const auto* topic : GetElements(rd_kafka_DescribeTopics_result_topics, result.get())) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw client.MakeError(code, "describe topic " + name);
    const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(topic);
    described[name] = {
        rd_kafka_Uuid_most_significant_bits(id) != 0 ? rd_kafka_Uuid_base64str(id) : "",
        static_cast<int>(GetElements(rd_kafka_TopicDescription_partitions, topic).size())};
  }
  return described;
}

std::map<Partition, int64_t> GetWatermarks(Client& client, const std::vector<Partition>& partitions,
                                           Watermark watermark) {
  std::map<Partition, int64_t> offsets;
  if (partitions.empty()) return offsets;
  const PartitionList list(rd_kafka_topic_partition_list_new(0));
  for (const auto& [topic, index] : partitions) {
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), index)->offset =
        watermark == Watermark::kLow ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
  }
  const auto request = [&](rd_kafka_AdminOptions_t* options, rd_kafka_queue_t* queue) {
    rd_kafka_error_destroy(rd_kafka_AdminOptions_set_isolation_level(
        options, watermark == Watermark::kStable ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                                 : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED));
    rd_kafka_ListOffsets(client.get(), list.get(), options, queue);
  };
  client.WaitUntil("list offsets", [&] {
    const Event result = client.SendAdminRequest("list offsets", request);
    for (const auto* info : GetElements(rd_kafka_ListOffsets_result_infos, result.get())) {
      const rd_kafka_topic_partition_t& entry =
          *rd_kafka_ListOffsetsResultInfo_topic_partition(info);
      if (IsLeaderUnavailable(entry.err)) {
        client.context().Sleep(Duration(Client::kPollIntervalMs));
        ListTopics(client);  // Refreshes librdkafka's leader metadata.
        return false;
      }
      if (entry.err != RD_KAFKA_RESP_ERR_NO_ERROR)
        throw client.MakeError(entry.err, std::string("list the offsets of topic ") + entry.topic);
      offsets[{entry.topic, entry.partition}] = entry.offset;
    }
    return true;
  });
  return offsets;
}

std::vector<Partition> ListPartitions(const std::string& topic, const TopicInfo& info) {
  std::vector<Partition> partitions;
  partitions.reserve(info.partition_count);
  for (int index = 0; index < info.partition_count; ++index) partitions.push_back({topic, index});
  return partitions;
}

std::vector<int64_t> GetEndOffsets(Client& client, const std::string& topic,
                                   const TopicInfo& info) {
  std::vector<int64_t> offsets(info.partition_count);
  for (const auto& [partition, offset] :
       GetWatermarks(client, ListPartitions(topic, info), Watermark::kHigh))
    offsets.at(partition.index) = offset;
  return offsets;
}

}  // namespace tailrace::kafka
