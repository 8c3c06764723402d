#include "connectors/kafka/admin.h"

#include <array>

#include "common/strings.h"

namespace tailrace::kafka {
namespace {

void CheckTopicResult(Client& client, const rd_kafka_topic_result_t* result,
                      rd_kafka_resp_err_t ignored_code, const std::string& action) {
  const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == ignored_code) return;
  throw client.MakeError(code, action, OrEmpty(rd_kafka_topic_result_error_string(result)));
}

TopicConfig ParseTopicConfig(const rd_kafka_ConfigResource_t* topic) {
  TopicConfig config;
  for (const auto* entry : GetElements(rd_kafka_ConfigResource_configs, topic)) {
    const std::string_view name = rd_kafka_ConfigEntry_name(entry);
    const std::string_view value = OrEmpty(rd_kafka_ConfigEntry_value(entry));
    if (name == "max.message.bytes")
      config.max_message_bytes = ToNumber<size_t>(value).value_or(SIZE_MAX);
    if (const auto count = name == "delete.retention.ms" ? ToNumber<int64_t>(value) : std::nullopt)
      config.tombstone_retention = Duration(*count);
    if (name != "cleanup.policy") continue;
    config.compacted = value.contains("compact");
    config.expires = value.contains("delete");
  }
  return config;
}

}  // namespace

std::map<std::string, TopicConfig> GetTopicConfigs(Client& client,
                                                   const std::vector<std::string>& topics) {
  std::map<std::string, TopicConfig> configs;
  if (topics.empty()) return configs;
  std::vector<UniqueHandle<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy>> owned;
  std::vector<rd_kafka_ConfigResource_t*> resources;
  for (const std::string& topic : topics) {
    owned.emplace_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
    resources.push_back(owned.back().get());
  }
  // Retries, because a new topic's metadata may not have reached this broker yet.
  client.WaitUntil("read the settings of topics", [&] {
    const Event result = client.SendAdminRequest(
        "read the settings of topics",
        std::bind_front(rd_kafka_DescribeConfigs, client.get(), resources.data(), topics.size()));
    for (const auto* topic : GetElements(rd_kafka_DescribeConfigs_result_resources, result.get())) {
      const std::string name = rd_kafka_ConfigResource_name(topic);
      const rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(topic);
      if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        client.context().Sleep(Duration(Client::kPollIntervalMs));
        return false;
      }
      if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        throw client.MakeError(code, "read the settings of topic " + name);
      configs[name] = ParseTopicConfig(topic);
    }
    return true;
  });
  return configs;
}

TopicInfo CreateTopic(Client& client, const std::string& topic, int partitions,
                      const Settings& settings) {
  const std::string action = "create topic " + topic;
  std::array<char, 256> error_text{};
  const UniqueHandle<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> new_topic(
      rd_kafka_NewTopic_new(topic.c_str(), partitions, client.url().replication_factor,
                            error_text.data(), error_text.size()));
  if (!new_topic) throw client.MakeError(RD_KAFKA_RESP_ERR__INVALID_ARG, action, error_text.data());
  for (const auto& [name, value] : settings)
    rd_kafka_NewTopic_set_config(new_topic.get(), name.c_str(), value.c_str());
  rd_kafka_NewTopic_t* request = new_topic.get();
  const Event result = client.SendAdminRequest(
      action, std::bind_front(rd_kafka_CreateTopics, client.get(), &request, 1));
  for (const auto* topic_result : GetElements(rd_kafka_CreateTopics_result_topics, result.get()))
    CheckTopicResult(client, topic_result, RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, action);

  std::map<std::string, TopicInfo> found;
  client.WaitUntil(action, [&] {
    found = DescribeTopics(client, {topic});
    if (found.empty()) client.context().Sleep(Duration(10));
    return !found.empty();
  });
  return found.at(topic);
}

void DeleteTopic(Client& client, const std::string& topic) {
  const std::string action = "delete topic " + topic;
  const UniqueHandle<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> deletion(
      rd_kafka_DeleteTopic_new(topic.c_str()));
  rd_kafka_DeleteTopic_t* request = deletion.get();
  const Event result = client.SendAdminRequest(
      action, std::bind_front(rd_kafka_DeleteTopics, client.get(), &request, 1));
  for (const auto* topic_result : GetElements(rd_kafka_DeleteTopics_result_topics, result.get()))
    CheckTopicResult(client, topic_result, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, action);
}

}  // namespace tailrace::kafka
