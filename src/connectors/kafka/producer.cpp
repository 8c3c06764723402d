#include "connectors/kafka/producer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "common/strings.h"
#include "connectors/kafka/cluster.h"

namespace tailrace::kafka {
namespace {

// How long a stop request waits for a transaction to end.
constexpr int kGracePeriodMs = 1000;
constexpr size_t kMessagesPerCheck = 1024;

ClientOptions MakeProducerOptions(const std::string& id) {
  return {.type = RD_KAFKA_PRODUCER,
          .defaults = {{"transaction.timeout.ms", "900000"},  // The brokers' default maximum.
                       {"message.max.bytes", "1000000000"},   // Each topic's own limit is checked.
                       {"queue.buffering.max.kbytes", "65536"},
                       {"batch.size", "524288"},
                       {"compression.codec", "lz4"},  // Each event repeats its schema.
                       {"retry.backoff.ms", "10"}},
          .forced = {{"transactional.id", id},
                     {"enable.idempotence", "true"},
                     {"acks", "all"},
                     {"delivery.report.only.error", "true"}}};
}

size_t GetNumericSetting(const Url& url, const std::string& setting) {
  return ToNumber<size_t>(GetSetting(url, MakeProducerOptions("-"), setting)).value_or(0);
}

rd_kafka_resp_err_t Produce(rd_kafka_t* client, rd_kafka_topic_t* topic, int partition,
                            Producer::NullableBytes key, Producer::NullableBytes value,
                            const Settings& headers) {
  UniqueHandle<rd_kafka_headers_t, rd_kafka_headers_destroy> list;
  if (!headers.empty()) list.reset(rd_kafka_headers_new(headers.size()));
  for (const auto& [name, text] : headers)
    rd_kafka_header_add(list.get(), name.data(), std::ssize(name), text.data(), std::ssize(text));
  const auto as_memory = [](rd_kafka_vtype_t type, Producer::NullableBytes bytes) {
    return rd_kafka_vu_t{
        type,
        {.mem = {bytes ? const_cast<char*>(bytes->data()) : nullptr, bytes ? bytes->size() : 0}}};
  };
  const std::array<rd_kafka_vu_t, 6> fields{{{RD_KAFKA_VTYPE_RKT, {.rkt = topic}},
                                             {RD_KAFKA_VTYPE_PARTITION, {.i32 = partition}},
                                             {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
                                             as_memory(RD_KAFKA_VTYPE_KEY, key),
                                             as_memory(RD_KAFKA_VTYPE_VALUE, value),
                                             {RD_KAFKA_VTYPE_HEADERS, {.headers = list.get()}}}};
  if (const ErrorHandle error{rd_kafka_produceva(client, fields.data(), fields.size())})
    return rd_kafka_error_code(error.get());
  std::ignore = list.release();  // The message owns it now.
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

}  // namespace

ProducerLimits GetProducerLimits(const Url& url) {
  const size_t message = GetNumericSetting(url, "message.max.bytes");
  return {.max_message_bytes =
              std::min(message, GetNumericSetting(url, "queue.buffering.max.kbytes") * 1024),
          .max_batch_bytes = std::min(message, GetNumericSetting(url, "batch.size"))};
}

Producer::Producer(const Url& url, const std::string& id, int& timeout_count,
                   const Context& context)
    : client_(
          url,
          [&] {
            ClientOptions options = MakeProducerOptions(id);
            options.on_delivery = [this](const rd_kafka_message_t& message) {
              if (!delivery_error_ && message.err != RD_KAFKA_RESP_ERR_NO_ERROR)
                delivery_error_.emplace(message.err, rd_kafka_topic_name(message.rkt));
            };
            return options;
          }(),
          context),
      timeout_count_(timeout_count),
      timeout_(GetNumericSetting(url, "transaction.timeout.ms")) {
  // Connects first; otherwise librdkafka delays the next call by 500 ms.
  GetClusterId(client_);
  constexpr std::string_view kAction = "begin transactions";
  client_.WaitUntil(kAction, [&] {
    return TryCall(rd_kafka_init_transactions, Client::kPollIntervalMs, kAction);
  });
}

Producer::~Producer() {
  if (state_ == TransactionState::kOpen)
    ErrorHandle(rd_kafka_abort_transaction(client_.get(), kGracePeriodMs)).reset();
}

void Producer::Send(const std::string& topic, int partition, NullableBytes key, NullableBytes value,
                    const Settings& headers) {
  if (state_ == TransactionState::kIdle) {
    start_time_ = Clock::now();
    TryCall([](rd_kafka_t* handle, int) { return rd_kafka_begin_transaction(handle); }, 0,
            "begin a transaction");
    state_ = TransactionState::kOpen;
  }
  if (++sent_count_ % kMessagesPerCheck == 0) CheckProgress();
  auto& handle = topics_[topic];
  if (!handle) handle.reset(rd_kafka_topic_new(client_.get(), topic.c_str(), nullptr));
  if (!handle) ThrowError(client_.MakeError(rd_kafka_last_error(), "write to topic " + topic));

  const auto try_produce = [&] {
    const rd_kafka_resp_err_t code =
        Produce(client_.get(), handle.get(), partition, key, value, headers);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
    CheckProgress();
    if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
      ThrowError(client_.MakeError(code, "write to topic " + topic));
    client_.context().Sleep(Duration(2));
    return false;
  };
  if (!try_produce()) client_.WaitUntil("accept more events", try_produce, Duration::max());
}

void Producer::Commit() {
  if (state_ == TransactionState::kIdle) return;
  if (IsTimedOut()) CheckProgress();
  state_ = TransactionState::kCommitting;
  int timeout_ms = kGracePeriodMs;
  const auto commit = [&] {
    if (TryCall(rd_kafka_commit_transaction, std::exchange(timeout_ms, Client::kPollIntervalMs),
                "commit"))
      return true;
    CheckProgress();
    return false;
  };
  client_.WaitUntil("commit", commit, Duration::max());
  state_ = TransactionState::kIdle;
}

void Producer::Abort() {
  if (state_ == TransactionState::kIdle) return;
  // A commit in progress cannot be aborted; only the next producer can resolve its outcome.
  if (state_ == TransactionState::kCommitting)
    throw Error(ErrorKind::kTransient, {.message = "a commit to Kafka received no response"});
  state_ = TransactionState::kCommitting;
  const ErrorHandle error(rd_kafka_abort_transaction(client_.get(), kGracePeriodMs));
  if (error)
    throw client_.MakeError(rd_kafka_error_code(error.get()), "abort a transaction",
                            rd_kafka_error_string(error.get()));
  delivery_error_.reset();
  state_ = TransactionState::kIdle;
}

bool Producer::TryCall(TransactionCall call, int timeout_ms, std::string_view action) {
  const ErrorHandle error(call(client_.get(), timeout_ms));
  if (!error) return true;
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error.get());
  // On timeout, librdkafka returns the last retriable error, such as a coordinator that is loading.
  if (rd_kafka_error_is_retriable(error.get()) != 0) return false;
  if (rd_kafka_error_txn_requires_abort(error.get()) != 0) state_ = TransactionState::kOpen;
  CheckProgress();
  ThrowError(client_.MakeError(code, action, rd_kafka_error_string(error.get())));
}

void Producer::CheckProgress() {
  try {
    client_.ThrowIfFailed();
    if (delivery_error_)
      throw client_.MakeError(delivery_error_->first, "write to topic " + delivery_error_->second);
    if (IsTimedOut()) throw client_.MakeError(RD_KAFKA_RESP_ERR__TIMED_OUT, "commit");
  } catch (const Error& error) {
    ThrowError(error);
  }
}

bool Producer::IsTimedOut() const {
  return state_ != TransactionState::kIdle && Clock::now() - start_time_ >= timeout_;
}

// Brokers report a timed-out transaction as a fenced producer.
void Producer::ThrowError(const Error& error) {
  if (!IsTimedOut() || error.kind() == ErrorKind::kStopped) throw Error(error);
  // The first timeout is transient: this process or the brokers may have stalled.
  throw Error(++timeout_count_ > 1 ? ErrorKind::kFatal : ErrorKind::kTransient,
              {.message = fmt::format("a transaction took longer than the {} that Kafka allows it",
                                      FormatDuration(timeout_)),
               .hint = "raise transaction.timeout.ms in the URL, and transaction.max.timeout.ms on "
                       "the brokers; or skip a large transaction with --recopy for its tables"});
}

}  // namespace tailrace::kafka
