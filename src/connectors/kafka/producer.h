#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "connectors/kafka/client.h"

namespace tailrace::kafka {

// The size limits that follow from a Producer's settings.
struct ProducerLimits {
  size_t max_message_bytes;
  size_t max_batch_bytes;
};

// Throws a usage Error for settings that are incompatible with exactly-once delivery.
ProducerLimits GetProducerLimits(const Url& url);

// A transactional producer. The first Send() begins a transaction.
class Producer {
 public:
  // Fences earlier producers with this `id` and resolves their last transaction. `timeout_count`
  // counts timed-out transactions across successive producers.
  Producer(const Url& url, const std::string& id, int& timeout_count, const Context& context);
  // Aborts with a short timeout, because an open transaction blocks read_committed consumers.
  ~Producer();

  using NullableBytes = std::optional<std::string_view>;
  void Send(const std::string& topic, int partition, NullableBytes key, NullableBytes value,
            const Settings& headers = {});
  void Commit();
  void Abort();

 private:
  using TransactionCall = rd_kafka_error_t* (*)(rd_kafka_t*, int);
  enum class TransactionState : uint8_t { kIdle, kOpen, kCommitting };

  // Returns false if `call` has not completed and must be retried.
  bool TryCall(TransactionCall call, int timeout_ms, std::string_view action);
  void CheckProgress();
  [[nodiscard]] bool IsTimedOut() const;
  [[noreturn]] void ThrowError(const Error& error);

  // Code and topic.
  std::optional<std::pair<rd_kafka_resp_err_t, std::string>> delivery_error_;
  Client client_;
  std::map<std::string, TopicHandle> topics_;
  int& timeout_count_;
  const Duration timeout_;
  TransactionState state_ = TransactionState::kIdle;
  Clock::time_point start_time_;
  size_t sent_count_ = 0;
};

}  // namespace tailrace::kafka
