#pragma once

#include <absl/container/flat_hash_map.h>
#include <libpq-fe.h>
#include <poll.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/context.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/result.h"
#include "connectors/postgres/url.h"
#include "model/schema/table_schema.h"
#include "sql/spi/stall_detector.h"

namespace tailrace::postgres {

enum class Role : uint8_t { kSource, kReplication, kTarget };

// Every connection has standard_conforming_strings on and uses UTF-8 or raw bytes, so quoting needs
// no connection.
inline std::string Quote(std::string_view name) { return QuoteWith(name, '"'); }
inline std::string Quote(const TableName& name) {
  return Quote(name.schema) + "." + Quote(name.table);
}
inline std::string QuoteLiteral(std::string_view text) { return QuoteWith(text, '\''); }

struct BoundParameter {
  std::optional<std::string> bytes;
  bool binary = false;
};

// One execution of a statement, which is prepared on first use.
struct PreparedExecution {
  std::string_view sql;
  std::vector<BoundParameter> parameters;
};

// A session with fixed settings, independent of the server's defaults. Waits end on a stop request,
// and long waits are logged.
class Connection {
 public:
  Connection(Url url, Role role, Context context);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  [[nodiscard]] int major_version() const { return PQserverVersion(handle_.get()) / 10'000; }
  [[nodiscard]] int backend_pid() const { return backend_pid_; }
  // A pooler reports a process id of its own to the client.
  [[nodiscard]] bool is_pooled() const { return backend_pid_ != PQbackendPID(handle_.get()); }
  [[nodiscard]] bool in_transaction() const {
    return PQtransactionStatus(handle_.get()) != PQTRANS_IDLE;
  }
  [[nodiscard]] Charset charset() const;
  // Whether NextResult() would block.
  [[nodiscard]] bool busy() const { return PQisBusy(handle_.get()) != 0; }
  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] const Context& context() const { return context_; }
  // The SQLSTATE of the server's latest warning.
  [[nodiscard]] const std::string& last_warning_sqlstate() const { return last_warning_sqlstate_; }

  // From now on, text is transferred as the database stores it.
  void DisableEncodingConversion() { Query("SET client_encoding = 'SQL_ASCII'"); }

  // Runs one or more statements and returns the last one's result, which may start a COPY.
  // `purpose` completes "waiting for the source to ...".
  Result Query(const std::string& sql, std::string purpose = "answer");
  // Both return the first column of the first row of Query(), which must have a row.
  std::string QueryValue(const std::string& sql, std::string purpose = "answer") {
    return Query(sql, std::move(purpose))[0].GetText(0);
  }
  bool QueryBool(const std::string& sql, std::string purpose = "answer") {
    return QueryValue(sql, std::move(purpose)) == "t";
  }
  bool HasRows(const std::string& sql, std::string purpose = "answer") {
    return !Query(sql, std::move(purpose)).empty();
  }
  void Send(const std::string& sql, std::string purpose);
  // Returns the next statement's result, or a null Result after the last.
  Result NextResult();
  // Consumes the remaining results, and returns the last.
  Result Finish();

  // Throws unless `sql` is one valid statement. Does not execute it.
  void Parse(const std::string& sql);
  // Runs `executions` in one round trip, and appends their results up to the first failure.
  void ExecutePipeline(std::span<const PreparedExecution> executions, std::string purpose,
                       std::vector<Result>& results);
  // Runs `queries` in one round trip, each with `texts` as $1, $2 and so on.
  std::vector<Result> QueryWithParameters(std::initializer_list<std::string_view> queries,
                                          std::initializer_list<std::string> texts);
  // Needed because a prepared statement keeps its parameter types after its table is altered.
  void DeallocatePrepared();

  void PutCopyData(std::string_view bytes);
  void PutCopyEnd(const char* error_message = nullptr);

  // The next message of a COPY if it has arrived, valid until the next call. Empty after the last.
  std::optional<std::string_view> TryCopyData();
  std::string_view AwaitCopyData();
  // Reads the available input, waiting up to `timeout` for some to arrive.
  void Receive(Duration timeout);
  [[nodiscard]] bool has_input() const;
  void SetReceiveBufferSize(int bytes);

  // Until the next call, waits also end when `stop_token` is triggered.
  void SetStopToken(std::stop_token stop_token) { stop_token_ = std::move(stop_token); }
  // Cancels the running statement, if any, and discards its results.
  void Drain();

  // Describes the sessions that the running statement waits for. Empty if there are none.
  [[nodiscard]] std::string DescribeBlockers() const;
  // Sends a cancel request for the running statement.
  void Cancel() noexcept;
  // From now on, waits ignore a stop request and end after `timeout`.
  void SetShutdownTimeout(Duration timeout) { deadline_ = Clock::now() + timeout; }

 private:
  void Configure();
  // Returns true if a prepare request was sent first.
  bool SendExecution(const PreparedExecution& execution);
  Result ReceiveResult();
  void Flush();
  void WaitForSocket(int events, SlowWaitTimer& wait_timer);
  void Poll(int events, Duration timeout);
  // The result has no rows on failure.
  [[nodiscard]] Result QueryOnNewConnection(const std::string& sql) const;
  void ThrowIfStalled(pollfd& socket) const;
  [[noreturn]] void ThrowConnectionLost() const {
    throw MakeConnectionLostError(handle_.get(), role_name());
  }
  [[nodiscard]] std::string_view role_name() const {
    return role_ == Role::kTarget ? "target" : "source";
  }

  const Url url_;
  const Role role_;
  const Context context_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_;
  std::unique_ptr<char, decltype(&PQfreemem)> copy_data_{nullptr, PQfreemem};
  absl::flat_hash_map<std::string, std::string> prepared_;  // Statement names, by SQL text.
  size_t prepared_count_ = 0;
  int backend_pid_ = 0;
  std::string purpose_;
  std::string last_warning_sqlstate_;
  std::optional<Clock::time_point> deadline_;
  std::stop_token stop_token_;
  sql::StallDetector stall_detector_;
  std::string server_predicate_;  // SQL predicates on pg_stat_activity.
  std::string session_predicate_;
};

// SQL for an id that differs between any two running databases, even a physical clone and its
// original.
inline constexpr const char* kInstanceIdSql =
    "(SELECT concat_ws('/', 'postgres', system_identifier, "
    "extract(epoch FROM pg_postmaster_start_time()), current_database()) FROM pg_control_system())";

// Returns a string that is equal for databases with the same collation and case mapping.
std::string QueryLocale(Connection& connection);

}  // namespace tailrace::postgres
