#include <fmt/format.h>

#include <ranges>

#include "connectors/kafka/kafka.h"
#include "connectors/kafka/partition_offsets.h"

namespace tailrace::kafka {
namespace {

constexpr Duration kDiscoveryInterval(2000);
constexpr Duration kMaxPollPause(30'000);
constexpr int kPollTimeoutMs = 10;

Settings GetForcedInputSettings() { return {{"enable.partition.eof", "true"}}; }

// The consumer group only distributes partitions. The target stores the applied offsets, so it is
// safe for a process to keep reading a revoked partition.
class KafkaInput final : public feed::MessageInput {
 public:
  KafkaInput(Url url, Context context)
      : url_(std::move(url)), context_(std::move(context)), offsets_(url_) {
    info_ = {.identity = "kafka " + GetClusterId(client_.emplace(url_, ClientOptions(), context_)),
             .display = url_.display,
             .partitioned = true};
  }

  // Leaves the group, so that the other members do not wait for the session timeout.
  ~KafkaInput() override {
    message_.reset();
    if (!subscribed_) return;
    closing_ = true;
    const Queue queue(rd_kafka_queue_get_consumer(client_->get()));
    const ErrorHandle ignored(rd_kafka_consumer_close_queue(client_->get(), queue.get()));
    for (const SlowWaitTimer timer;
         rd_kafka_consumer_closed(client_->get()) == 0 && timer.elapsed() < Duration(1000);)
      Message(rd_kafka_consumer_poll(client_->get(), kPollTimeoutMs));
  }

  [[nodiscard]] const feed::InputInfo& info() const override { return info_; }

  void CheckStart(const feed::InputStartOptions& start) override {
    PartitionOffsets(url_).DiscoverPartitions(*client_, start, start.is_source_renamed);
  }

  void Begin(const feed::InputStartOptions& start) override {
    start_ = start;
    ClientOptions options{.defaults = {{"group.id", start.group},
                                       {"check.crcs", "true"},
                                       {"fetch.wait.max.ms", "50"},
                                       {"fetch.queue.backoff.ms", "5"},
                                       {"topic.metadata.refresh.interval.ms", "10000"}},
                          .forced = GetForcedInputSettings(),
                          .on_rebalance = std::bind_front(&KafkaInput::OnRebalance, this)};
    // The new protocol sets these on the broker.
    if (!url_.settings.contains("group.protocol")) {
      options.defaults["partition.assignment.strategy"] = "roundrobin";
      options.defaults["session.timeout.ms"] = "10000";
    }
    client_.emplace(url_, std::move(options), context_);
    DiscoverPartitions(start.is_source_renamed);
    if (offsets_.topics().empty()) {
      const std::string message =
          fmt::format("no topic of Kafka at {} matches {}", url_.brokers, url_.path);
      if (start.once)
        ThrowIfAnyError(
            {{.message = message, .hint = "check the topic names", .code = ErrorCode::kNoMatch}});
      context_.log->Warn(message + " yet");
    }
    if (start.once) FindEndOffsets();
  }

  PollStatus Next(feed::Message& message) override {
    if (start_.once && end_offsets_.empty()) return PollStatus::kEnd;
    if ((!message_ || ++poll_count_ % 64 == 0) && Clock::now() >= next_check_) RunPeriodicChecks();
    message_.reset(rd_kafka_consumer_poll(client_->get(), 0));
    if (!message_) message_.reset(rd_kafka_consumer_poll(client_->get(), kPollTimeoutMs));
    if (failure_) std::rethrow_exception(failure_);
    if (!message_) return PollStatus::kNothing;
    const rd_kafka_message_t& record = *message_;
    // The consumer rejoins automatically; DiscoverPartitions() validates the topics.
    if (record.err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED ||
        record.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
      return PollStatus::kNothing;
    const bool at_end = record.err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    // After a transient error, the run restarts and validates the retained offsets again.
    if (record.err != RD_KAFKA_RESP_ERR_NO_ERROR && !at_end)
      throw client_->MakeError(record.err, "read", rd_kafka_message_errstr(&record));

    PartitionOffset& cursor = GetPartitionOffset(record);
    const bool after_gap = record.offset > cursor.next_offset && cursor.next_offset > 0;
    CheckCompactionGap(cursor, record.offset, context_);
    cursor.next_offset = std::max(cursor.next_offset, at_end ? record.offset : record.offset + 1);
    cursor.at_end = at_end;
    if (const auto end = end_offsets_.find(&cursor);
        end != end_offsets_.end() && cursor.next_offset >= end->second) {
      cursor.MarkCaughtUp(end_offsets_time_);
      end_offsets_.erase(end);
    }
    if (at_end) return Next(message);
    message = {.stream = cursor.stream,
               .offset = record.offset,
               .key = GetKey(message_),
               .value = GetPayload(message_),
               .in_order = cursor.is_only_partition,
               .topic = last_partition_->first.topic,
               .after_gap = after_gap,
               .timestamp = WallTime(Duration(std::clamp<int64_t>(
                   rd_kafka_message_timestamp(&record, nullptr), 0, INT64_MAX / 1000)))};
    cursor.MarkCaughtUp(std::min(message.timestamp, checked_at_));
    return PollStatus::kMessage;
  }

  [[nodiscard]] Position position() const override { return offsets_.position(); }

  void Acknowledge(const Position& durable) override {
    if (!subscribed_ || Clock::now() < next_acknowledgement_) return;
    next_acknowledgement_ = Clock::now() + Duration(500);
    const PartitionList list(rd_kafka_topic_partition_list_new(0));
    for (const auto& [partition, cursor] : offsets_.all()) {
      const int64_t offset = feed::GetOffset(durable, cursor.stream);
      if (offset >= 0)
        rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.index)
            ->offset = offset;
    }
    if (list->cnt > 0) rd_kafka_commit(client_->get(), list.get(), /*async=*/1);
  }

 private:
  void RunPeriodicChecks() {
    client_->CheckConnection();
    // After a pause in polling, an earlier end-of-partition event is stale.
    const WallTime previous = std::exchange(checked_at_, GetWallTime());
    const bool was_paused = checked_at_ - previous > kMaxPollPause;
    for (auto& [partition, cursor] : offsets_.all()) {
      cursor.at_end = cursor.at_end && !was_paused;
      if (cursor.at_end) cursor.MarkCaughtUp(previous);
    }
    next_check_ = Clock::now() + Duration(Client::kPollIntervalMs);
    if (!start_.once && Clock::now() >= next_discovery_)
      DiscoverPartitions(/*expects_new_topics=*/false);
  }

  void DiscoverPartitions(bool expects_new_topics) {
    const Clock::time_point start_time = Clock::now();
    const std::vector<Partition> found =
        offsets_.DiscoverPartitions(*client_, start_, expects_new_topics);
    next_discovery_ = start_time + std::max<Clock::duration>(kDiscoveryInterval,
                                                             50 * (Clock::now() - start_time));
    const PartitionList list(rd_kafka_topic_partition_list_new(0));
    if (!start_.is_shared && !found.empty()) {
      for (const Partition& partition : found)
        rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.index);
      AssignPartitions(list.get(), /*incremental=*/true);
    } else if (start_.is_shared && subscription_ != offsets_.topics()) {
      subscription_ = offsets_.topics();
      for (const std::string& topic : subscription_)
        rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
      if (list->cnt == 0) return;
      if (const rd_kafka_resp_err_t code = rd_kafka_subscribe(client_->get(), list.get()))
        throw client_->MakeError(code, "join the consumer group");
      subscribed_ = true;
    }
  }

  void FindEndOffsets() {
    end_offsets_time_ = GetWallTime();
    const auto partitions = std::ranges::to<std::vector>(std::views::keys(offsets_.all()));
    const auto high_watermarks = GetWatermarks(*client_, partitions, Watermark::kHigh);
    for (const auto& [partition, end] : GetWatermarks(*client_, partitions, Watermark::kStable)) {
      PartitionOffset& cursor = offsets_.all().at(partition);
      if (cursor.next_offset < end) {
        end_offsets_[&cursor] = end;
      } else {
        cursor.MarkCaughtUp(end_offsets_time_);
      }
      if (end < high_watermarks.at(partition)) {
        context_.log->Info(
            fmt::format("{} can be read only up to offset {}, where a transaction is open",
                        cursor.stream, end));
      }
    }
  }

  void AssignPartitions(rd_kafka_topic_partition_list_t* list, bool incremental) {
    for (rd_kafka_topic_partition_t& entry : std::span(list->elems, list->cnt)) {
      const auto cursor = offsets_.all().find({entry.topic, entry.partition});
      if (cursor == offsets_.all().end())
        throw client_->MakeError(RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION,
                                 "find an assigned partition");
      entry.offset = cursor->second.next_offset;
    }
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    if (!incremental) {
      code = rd_kafka_assign(client_->get(), list);
    } else if (const ErrorHandle error{rd_kafka_incremental_assign(client_->get(), list)}) {
      code = rd_kafka_error_code(error.get());
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw client_->MakeError(code, "assign partitions");
  }

  void OnRebalance(rd_kafka_t* handle, rd_kafka_resp_err_t code,
                   rd_kafka_topic_partition_list_t* list) {
    const char* protocol = rd_kafka_rebalance_protocol(handle);
    const bool incremental = protocol != nullptr && protocol == std::string_view("COOPERATIVE");
    if (code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && !closing_) {
      try {
        offsets_.DiscoverPartitions(*client_, start_, /*expects_new_topics=*/false);
        offsets_.AdvanceTo(start_.get_stored_position());
        AssignPartitions(list, incremental);
        context_.log->Info("the consumer group has given this process " +
                           FormatCount(list->cnt, "partition"));
        return;
      } catch (...) {
        failure_ = std::current_exception();
      }
    }
    for (auto& [partition, cursor] : offsets_.all()) cursor.at_end = false;
    if (!incremental) {
      rd_kafka_assign(handle, nullptr);
    } else if (rd_kafka_error_t* error = rd_kafka_incremental_unassign(handle, list)) {
      rd_kafka_error_destroy(error);
    }
  }

  PartitionOffset& GetPartitionOffset(const rd_kafka_message_t& message) {
    const std::string_view topic = rd_kafka_topic_name(message.rkt);
    if (last_partition_ == nullptr || last_partition_->first.index != message.partition ||
        last_partition_->first.topic != topic)
      last_partition_ = &*offsets_.all().find({std::string(topic), message.partition});
    return last_partition_->second;
  }

  const Url url_;
  const Context context_;
  feed::InputInfo info_;
  feed::InputStartOptions start_;
  PartitionOffsets offsets_;
  PartitionOffsets::ByPartition::value_type* last_partition_ = nullptr;
  std::map<const PartitionOffset*, int64_t>
      end_offsets_;  // With --once, the end offsets not yet reached.
  WallTime end_offsets_time_;
  WallTime checked_at_;
  std::vector<std::string> subscription_;
  bool subscribed_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;  // Thrown in a callback.
  uint32_t poll_count_ = 0;
  Clock::time_point next_check_;
  Clock::time_point next_discovery_;
  Clock::time_point next_acknowledgement_;
  std::optional<Client> client_;
  Message message_;
};

}  // namespace

EndpointFactories MakeSourceEndpoint(const Url& url) {
  CheckSettings(url, GetForcedInputSettings());
  return {.feed_input = [url](const Context& context) {
    return std::make_unique<KafkaInput>(url, context);
  }};
}

}  // namespace tailrace::kafka
