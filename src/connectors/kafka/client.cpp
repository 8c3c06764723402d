#include "connectors/kafka/client.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tailrace::kafka {
namespace {

using Config = UniqueHandle<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using TextBuffer = std::array<char, 512>;

// librdkafka also reports ALL_BROKERS_DOWN after a disconnect, so allow time to reconnect.
constexpr Duration kReconnectTimeout(2000);

void ApplySettings(rd_kafka_conf_t* config, const Settings& settings, const Url& url) {
  for (const auto& [name, value] : settings) {
    TextBuffer error_text{};
    if (rd_kafka_conf_set(config, name.c_str(), value.c_str(), error_text.data(),
                          error_text.size()) == RD_KAFKA_CONF_OK)
      continue;
    throw Error(
        ErrorKind::kUsage,
        {.message = "the Kafka URL has an invalid setting: " + url.RedactSecrets(error_text.data()),
         .hint = "see CONFIGURATION.md of librdkafka for the names and values"});
  }
}

std::string GetConfigValue(const rd_kafka_conf_t* config, const std::string& name) {
  TextBuffer value{};
  size_t size = value.size();
  rd_kafka_conf_get(config, name.c_str(), value.data(), &size);
  return value.data();
}

// Compares forced settings after librdkafka has parsed them, because names and values have aliases.
Config MakeConfig(const Url& url, const Settings& defaults, Settings forced) {
  forced.insert({{"enable.metrics.push", "false"},
                 {"allow.auto.create.topics", "false"},
                 {"isolation.level", "read_committed"},
                 {"enable.auto.commit", "false"},
                 {"auto.offset.reset", "error"},
                 {"log.queue", "false"}});
  const Config required(rd_kafka_conf_new());
  ApplySettings(required.get(), forced, url);
  Config config(rd_kafka_conf_dup(required.get()));
  ApplySettings(config.get(), {{"client.id", "tailrace"}, {"bootstrap.servers", url.brokers}}, url);
  ApplySettings(config.get(), defaults, url);
  ApplySettings(config.get(), url.settings, url);
  for (const auto& [name, value] : forced) {
    if (GetConfigValue(config.get(), name) == GetConfigValue(required.get(), name)) continue;
    throw Error(
        ErrorKind::kUsage,
        {.message = fmt::format("the Kafka URL sets {}, which tailrace must set itself", name),
         .hint = "remove the setting from the URL"});
  }
  return config;
}

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> substrings) {
  return std::ranges::any_of(substrings, [&](std::string_view substring) {
    return absl::StrContainsIgnoreCase(text, substring);
  });
}

struct ErrorClassification {
  ErrorKind kind;
  const char* hint = "";
  ErrorCode code = ErrorCode::kFailed;
};

ErrorClassification ClassifyError(rd_kafka_resp_err_t code, std::string_view detail) {
  // A disconnect during the handshake is not an authentication failure.
  const bool disconnected = ContainsAny(
      detail, {"disconnect", "transport failure", "timed out", "destroyed", "reset by", " eof"});
  switch (code) {
    case RD_KAFKA_RESP_ERR__AUTHENTICATION:
    case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_SASL_MECHANISM:
    case RD_KAFKA_RESP_ERR_ILLEGAL_SASL_STATE:
      if (disconnected) return {ErrorKind::kTransient};
      return {ErrorKind::kFatal,
              "check security.protocol, sasl.mechanism, sasl.username and sasl.password",
              ErrorCode::kAuthentication};
    case RD_KAFKA_RESP_ERR__SSL:
      if (disconnected) return {ErrorKind::kTransient};
      return {ErrorKind::kFatal,
              "set ssl.ca.location to the broker's CA certificate, use a host name listed in the "
              "broker's certificate, and set ssl.certificate.location if the broker requires a "
              "client certificate",
              ErrorCode::kCannotConnect};
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
      return {ErrorKind::kFatal,
              "ask the cluster administrator for an ACL that allows this operation",
              ErrorCode::kMissingPrivilege};
    case RD_KAFKA_RESP_ERR__FENCED:
    case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
    case RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID:
      return {ErrorKind::kFenced, "another process has fenced this one"};
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      return {ErrorKind::kFatal,
              "set transaction.timeout.ms to at most the brokers' transaction.max.timeout.ms"};
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
      return {ErrorKind::kFatal, "set replication to at most the number of brokers"};
    case RD_KAFKA_RESP_ERR__INVALID_ARG:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_INVALID_GROUP_ID:
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
      return {ErrorKind::kFatal};
    default:
      return {ErrorKind::kTransient};
  }
}

}  // namespace

void CheckSettings(const Url& url, const Settings& forced) { MakeConfig(url, {}, forced); }

std::string GetSetting(const Url& url, const ClientOptions& options, const std::string& name) {
  return GetConfigValue(MakeConfig(url, options.defaults, options.forced).get(), name);
}

Client::Client(Url url, ClientOptions options, Context context)
    : url_(std::move(url)), context_(std::move(context)), options_(std::move(options)) {
  Config config = MakeConfig(url_, options_.defaults, options_.forced);
  rd_kafka_conf_set_opaque(config.get(), this);
  rd_kafka_conf_set_log_cb(config.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
  rd_kafka_conf_set_error_cb(config.get(), OnError);
  const auto on_delivery = [](rd_kafka_t*, const rd_kafka_message_t* message, void* client) {
    static_cast<Client*>(client)->options_.on_delivery(*message);
  };
  if (options_.on_delivery) rd_kafka_conf_set_dr_msg_cb(config.get(), on_delivery);
  const auto on_rebalance = [](rd_kafka_t* handle, rd_kafka_resp_err_t code,
                               rd_kafka_topic_partition_list_t* partitions, void* client) {
    static_cast<Client*>(client)->options_.on_rebalance(handle, code, partitions);
  };
  if (options_.on_rebalance) rd_kafka_conf_set_rebalance_cb(config.get(), on_rebalance);
  TextBuffer error_text{};
  handle_.reset(rd_kafka_new(options_.type, config.get(), error_text.data(), error_text.size()));
  if (!handle_) {
    throw Error(ErrorKind::kUsage,
                {.message = "cannot create a client with the Kafka URL's settings: " +
                            url_.RedactSecrets(error_text.data())});
  }
  std::ignore = config.release();  // handle_ now owns the configuration.
}

void Client::Destroy(rd_kafka_t* handle) {
  rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

void Client::OnError(rd_kafka_t* /*handle*/, int number, const char* reason, void* opaque) {
  Client& client = *static_cast<Client*>(opaque);
  const auto code = static_cast<rd_kafka_resp_err_t>(number);
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    if (!client.down_at_) client.down_at_ = Clock::now();
  } else if (ClassifyError(code, reason).kind == ErrorKind::kFatal) {
    client.fatal_error_.emplace(code, reason);
  } else {
    client.cause_ = reason;
  }
}

void Client::ThrowIfFailed() {
  context_.ThrowIfStopped();
  rd_kafka_poll(get(), 0);
  if (rd_kafka_fatal_error(get(), nullptr, 0) != RD_KAFKA_RESP_ERR_NO_ERROR)
    throw MakeError(RD_KAFKA_RESP_ERR__FATAL, "continue");
  if (fatal_error_) throw MakeError(fatal_error_->first, "connect", fatal_error_->second);
}

void Client::CheckConnection() {
  ThrowIfFailed();
  if (!down_at_) return;
  SendAdminRequest("reach a broker", std::bind_front(rd_kafka_DescribeCluster, get()));
}

void Client::WaitUntil(std::string_view action, const std::function<bool()>& done,
                       Duration timeout) {
  const Clock::time_point start_time = Clock::now();
  for (SlowWaitTimer timer; !done();) {
    ThrowIfFailed();
    if (down_at_ && Clock::now() > std::max(*down_at_, start_time) + kReconnectTimeout) {
      throw Error(ErrorKind::kTransient,
                  {.message = fmt::format(
                       "cannot reach Kafka at {}: {}", url_.brokers,
                       cause_.empty() ? "all brokers are down" : url_.RedactSecrets(cause_)),
                   .code = ErrorCode::kCannotConnect});
    }
    if (timer.elapsed() > timeout) throw MakeError(RD_KAFKA_RESP_ERR__TIMED_OUT, action, cause_);
    if (timer.ShouldLog())
      context_.log->Info(fmt::format("waiting for Kafka at {} to {}", url_.brokers, action));
  }
  rd_kafka_poll(get(), 0);
  down_at_.reset();
}

Event Client::SendAdminRequest(std::string_view action, const Request& request) {
  const Queue queue(rd_kafka_queue_new(get()));
  const UniqueHandle<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(get(), RD_KAFKA_ADMIN_OP_ANY));
  request(options.get(), queue.get());
  Event result;
  WaitUntil(action, [&] {
    result.reset(rd_kafka_queue_poll(queue.get(), kPollIntervalMs));
    return result != nullptr;
  });
  if (const rd_kafka_resp_err_t code = rd_kafka_event_error(result.get())) {
    ThrowIfFailed();
    throw MakeError(code, action, rd_kafka_event_error_string(result.get()));
  }
  cause_.clear();
  return result;
}

Error Client::MakeError(rd_kafka_resp_err_t code, std::string_view action,
                        std::string_view detail) const {
  TextBuffer error_text{};
  if (code == RD_KAFKA_RESP_ERR__FATAL) {
    code = rd_kafka_fatal_error(get(), error_text.data(), error_text.size());
    detail = error_text.data();
  }
  const ErrorClassification classification = ClassifyError(code, detail);
  std::string cause = rd_kafka_err2str(code);
  if (!detail.empty())
    cause =
        ContainsAny(detail, {cause}) ? std::string(detail) : fmt::format("{}: {}", cause, detail);
  return {classification.kind,
          Diagnostic{.message = fmt::format("Kafka at {}: cannot {}: {}", url_.brokers, action,
                                            url_.RedactSecrets(cause)),
                     .hint = classification.hint,
                     .code = classification.code}};
}

}  // namespace tailrace::kafka
