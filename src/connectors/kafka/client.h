#pragma once

#include <librdkafka/rdkafka.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/context.h"
#include "common/error.h"
#include "connectors/kafka/url.h"

namespace tailrace::kafka {

template <auto Destroy>
struct HandleDeleter {
  void operator()(auto* handle) const { Destroy(handle); }
};

// Owns a librdkafka object. Must be destroyed before the Client that created the object.
template <typename Handle, auto Destroy>
using UniqueHandle = std::unique_ptr<Handle, HandleDeleter<Destroy>>;

using Event = UniqueHandle<rd_kafka_event_t, rd_kafka_event_destroy>;
using ErrorHandle = UniqueHandle<rd_kafka_error_t, rd_kafka_error_destroy>;
using Message = UniqueHandle<rd_kafka_message_t, rd_kafka_message_destroy>;
using Queue = UniqueHandle<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using TopicHandle = UniqueHandle<rd_kafka_topic_t, rd_kafka_topic_destroy>;
using PartitionList =
    UniqueHandle<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

inline std::string_view GetKey(const Message& message) {
  return {static_cast<const char*>(message->key), message->key != nullptr ? message->key_len : 0};
}
inline std::string_view GetPayload(const Message& message) {
  return {static_cast<const char*>(message->payload),
          message->payload != nullptr ? message->len : 0};
}

// Returns the array that the librdkafka accessor `list` extracts from `result`.
template <typename Element, typename Result>
std::span<Element*> GetElements(Element** (*list)(const Result*, size_t*), const Result* result) {
  size_t count = 0;
  Element** first = list(result, &count);
  return {first, count};
}

inline const char* OrEmpty(const char* text) { return text != nullptr ? text : ""; }

struct ClientOptions {
  rd_kafka_type_t type = RD_KAFKA_CONSUMER;
  Settings defaults;  // Overridden by the URL's settings.
  Settings forced;    // MakeConfig() in client.cpp adds those that every client needs.
  // Called from rd_kafka_consumer_poll(). Must assign the partitions, and must not throw.
  std::function<void(rd_kafka_t*, rd_kafka_resp_err_t, rd_kafka_topic_partition_list_t*)>
      on_rebalance;
  // Called while a producer is polled or flushed, and must not throw.
  std::function<void(const rd_kafka_message_t&)> on_delivery;
};

// Throws a usage Error if librdkafka rejects a setting of `url`, or if one conflicts with `forced`.
void CheckSettings(const Url& url, const Settings& forced);

// Returns the effective value of setting `name`. Throws like CheckSettings().
std::string GetSetting(const Url& url, const ClientOptions& options, const std::string& name);

// A single-threaded consumer or producer. A consumer uses read_committed, and never commits or
// resets offsets automatically. The destructor does not close a consumer: close it first to leave
// the group immediately. Do not call rd_kafka_poll_set_consumer(), because CheckConnection() polls
// the main queue.
class Client {
 public:
  // Does not wait for a broker.
  Client(Url url, ClientOptions options, Context context);
  Client(Client&&) = delete;  // The callbacks hold its address.

  [[nodiscard]] rd_kafka_t* get() const { return handle_.get(); }
  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] const Context& context() const { return context_; }

  // Throws on a stop request, after a fatal error, or if the brokers are unreachable. Call between
  // polls; blocks only if all brokers were reported down.
  void CheckConnection();
  // Throws on a stop request or after a fatal error. Does not block.
  void ThrowIfFailed();

  // Calls `done`, which should block for up to kPollIntervalMs, until it returns true. Throws like
  // CheckConnection(), and a transient Error after `timeout`. `action` completes "cannot ...".
  void WaitUntil(std::string_view action, const std::function<bool()>& done,
                 Duration timeout = kDefaultTimeout);

  // Sends an admin request and returns its result.
  using Request = std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;
  Event SendAdminRequest(std::string_view action, const Request& request);

  // Converts a librdkafka error code to an Error.
  [[nodiscard]] Error MakeError(rd_kafka_resp_err_t code, std::string_view action,
                                std::string_view detail = "") const;

  static constexpr int kPollIntervalMs = 50;
  static constexpr Duration kDefaultTimeout{30'000};

 private:
  static void Destroy(rd_kafka_t* handle);
  static void OnError(rd_kafka_t* handle, int number, const char* reason, void* opaque);

  const Url url_;
  const Context context_;
  const ClientOptions options_;
  std::string cause_;                         // The last connection error.
  std::optional<Clock::time_point> down_at_;  // When all brokers were reported down.
  std::optional<std::pair<rd_kafka_resp_err_t, std::string>> fatal_error_;
  UniqueHandle<rd_kafka_t, Destroy> handle_;  // Last, because its callbacks use the other members.
};

}  // namespace tailrace::kafka
