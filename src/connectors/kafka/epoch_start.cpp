#include "connectors/kafka/epoch_start.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/strings.h"
#include "connectors/kafka/event_serializer.h"
#include "connectors/kafka/partition_consumer.h"

namespace tailrace::kafka {
namespace {

// Offsets missing from the event default to 0. A mirrored topic has different offsets and a
// different id.
std::vector<int64_t> ReadStartOffsets(const Message& truncate, const TopicInfo& info) {
  std::vector<int64_t> offsets(info.partition_count);
  offsets[0] = truncate->offset;
  rd_kafka_headers_t* headers = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  if (rd_kafka_message_headers(truncate.get(), &headers) != RD_KAFKA_RESP_ERR_NO_ERROR ||
      rd_kafka_header_get_last(headers, kEpochStartHeader, &value, &size) !=
          RD_KAFKA_RESP_ERR_NO_ERROR)
    return offsets;
  const std::vector<std::string> words = Split({static_cast<const char*>(value), size}, ' ');
  if (words.empty() || words[0] != info.id) return offsets;
  for (size_t index = 1; index < std::min(offsets.size(), words.size() - 1); ++index)
    offsets[index] = ToNumber<int64_t>(words[index + 1]).value_or(0);
  return offsets;
}

}  // namespace

std::string FormatEpochStart(const TopicInfo& info, std::span<const int64_t> offsets) {
  return fmt::format("{} {}", info.id, fmt::join(offsets, " "));
}

std::optional<std::vector<int64_t>> FindRetainedEpoch(const Client& client,
                                                      const std::string& topic,
                                                      const TopicInfo& info,
                                                      std::span<const int64_t> required) {
  Client reader = MakeConsumerClient(client.url(), Duration(10), client.context());
  PartitionConsumer consumer(reader, {topic, 0});
  while (const Message message = consumer.Next()) {
    if (message->payload == nullptr) continue;
    const std::optional<EventSummary> event = SummarizeEvent(GetPayload(message));
    if (!event) return std::nullopt;
    if (event->op != 't') continue;
    std::vector<int64_t> offsets = ReadStartOffsets(message, info);
    if (std::ranges::equal(offsets, required, std::greater_equal())) return offsets;
  }
  return std::nullopt;
}

}  // namespace tailrace::kafka
