#include "connectors/kafka/partition_consumer.h"

#include <utility>

namespace tailrace::kafka {

Client MakeConsumerClient(Url url, Duration fetch_wait, const Context& context) {
  url.settings.erase("group.id");
  url.settings["fetch.wait.max.ms"] = std::to_string(fetch_wait.count());
  url.settings["enable.partition.eof"] = "true";
  return {std::move(url),
          {.defaults = {{"queued.max.messages.kbytes", "8192"},
                        {"fetch.queue.backoff.ms", "10"},
                        {"fetch.error.backoff.ms", "50"},
                        {"check.crcs", "true"}}},
          context};
}

PartitionConsumer::PartitionConsumer(Client& client, Partition partition, int64_t start_offset)
    : client_(client),
      partition_(std::move(partition)),
      topic_(rd_kafka_topic_new(client.get(), partition_.topic.c_str(), nullptr)) {
  if (!topic_ || rd_kafka_consume_start(topic_.get(), partition_.index, start_offset) != 0)
    throw client.MakeError(rd_kafka_last_error(), "read topic " + partition_.topic);
}

PartitionConsumer::~PartitionConsumer() { rd_kafka_consume_stop(topic_.get(), partition_.index); }

Message PartitionConsumer::Poll(int timeout_ms) {
  Message message(rd_kafka_consume(topic_.get(), partition_.index, timeout_ms));
  if (!message) return nullptr;
  if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
    end_offset_ = message->offset;
    return nullptr;
  }
  if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw client_.MakeError(message->err, "read topic " + partition_.topic,
                            rd_kafka_message_errstr(message.get()));
  }
  end_offset_ = -1;
  return message;
}

Message PartitionConsumer::Next(int64_t min_end_offset, Duration timeout) {
  client_.context().ThrowIfStopped();
  Message message = Poll(0);
  if (message) return message;
  const SlowWaitTimer timer;
  const auto is_done = [&] {
    return end_offset_ >= min_end_offset || (end_offset_ >= 0 && timer.elapsed() >= timeout);
  };
  client_.WaitUntil("read topic " + partition_.topic, [&] {
    return is_done() || (message = Poll(Client::kPollIntervalMs)) || is_done();
  });
  return message;
}

}  // namespace tailrace::kafka
