#pragma once

#include <poll.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "common/context.h"
#include "connectors/mysql/errors.h"
#include "model/change/row.h"
#include "sql/spi/stall_detector.h"
#include "sql/spi/statement_batch.h"

struct st_mysql;      // NOLINT(readability-identifier-naming): the library's.
struct st_mysql_res;  // NOLINT(readability-identifier-naming)

namespace tailrace::mysql {

enum class Role : uint8_t { kSource, kTarget };

// Every connection uses utf8mb4 and backslash escapes, so quoting needs no connection.
std::string Quote(std::string_view name);
std::string Quote(const TableName& name);
std::string QuoteLiteral(std::string_view text);
// Appends `bytes`, escaped for a string literal or a LOAD DATA field.
void AppendEscaped(std::string& out, std::string_view bytes);

struct StatementResult {
  sql::TextRows rows;
  int64_t affected_rows = 0;  // Rows matched or changed.
  unsigned warning_count = 0;
};

// A session with fixed settings, independent of the server's defaults. Text is returned in its
// column's character set. Waits end on a stop request, and long waits are logged.
class Connection {
 public:
  // Returns the next bytes to send, or an empty view at the end.
  using InfileCallback = std::function<std::string_view()>;

  Connection(Url url, Role role, Context context);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] bool is_mariadb() const;
  [[nodiscard]] int version() const;  // 80402 for 8.4.2.
  [[nodiscard]] bool in_transaction() const;
  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] const Context& context() const { return context_; }
  // Opens another connection to the same server.
  [[nodiscard]] std::unique_ptr<Connection> Clone() const;

  // `purpose` completes "waiting for the source to ...".
  sql::TextRows Query(const std::string& sql, std::string purpose = "answer");
  // Like Query(), but returns a server error that is not transient, instead of throwing it.
  std::optional<ServerError> TryQuery(const std::string& sql,
                                      const std::string& purpose = "answer") {
    return CatchServerError([&] { Query(sql, purpose); });
  }
  // Returns the first column of the first row, or an empty string if there are no rows.
  std::string QueryValue(const std::string& sql);

  // Sends several statements in one round trip, and returns the rows of each.
  std::vector<sql::TextRows> QueryAll(const std::string& sql);

  // A target connection accepts multi-statement text. NextResult() returns each statement's result,
  // then nullopt.
  void Send(std::string_view sql, std::string purpose);
  std::optional<StatementResult> NextResult();
  // Runs a LOAD DATA LOCAL and sends the data from `callback`, whichever file the server requests.
  StatementResult LoadData(const std::string& sql, std::string purpose,
                           const InfileCallback& callback);

  // Streams a result that may not fit in memory. The cells are valid until the next call.
  void Select(const std::string& sql, std::string purpose);
  bool NextRow(std::span<Cell> cells);
  void AbandonRows();

  // Sends a command whose response is an unbounded stream of packets.
  void SendCommand(int command, std::string_view arguments, std::string purpose);
  std::string_view NextPacket();
  // Whether a read or write has blocked since the last call.
  bool TakeWaitedFlag() { return std::exchange(waited_, false); }

  // Until the next call, waits also end when `stop_token` is triggered.
  void SetStopToken(std::stop_token stop_token) { stop_token_ = std::move(stop_token); }

 private:
  class CallScope;

  void Connect();
  void Cancel() const noexcept;
  // Returns false to abort the call.
  bool WaitForSocket(int socket, bool to_read);
  bool DetectStall(pollfd& socket) const noexcept;
  [[noreturn]] void ThrowLastError();
  [[nodiscard]] const char* role_name() const {
    return role_ == Role::kTarget ? "target" : "source";
  }

  const Url url_;
  const Role role_;
  const Context context_;
  std::unique_ptr<st_mysql, void (*)(st_mysql*)> handle_;
  std::unique_ptr<st_mysql_res, void (*)(st_mysql_res*)> rows_;
  std::string purpose_ = "answer";
  std::optional<Duration> idle_timeout_;  // When exceeded, the connection counts as lost.
  std::stop_token stop_token_;
  unsigned long id_ = 0;  // The server's connection id, for KILL.
  const InfileCallback* infile_callback_ = nullptr;
  std::string_view unsent_;  // The rest of the callback's last chunk.
  std::exception_ptr infile_error_;
  bool has_first_result_ = false;
  bool waited_ = false;
  std::optional<SlowWaitTimer> wait_timer_;  // Reset whenever the server makes progress.
  bool interrupted_ = false;
  sql::StallDetector stall_detector_;
  bool is_stalled_ = false;
  std::string instance_;  // Empty if a proxy assigned `id_`.
  const Clock::time_point connected_at_ = Clock::now();
};

// Returns an id that differs between any two running servers.
std::string QueryInstanceId(Connection& connection);

}  // namespace tailrace::mysql
