#include "connectors/mysql/connection.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <mysql.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "common/strings.h"
#include "connectors/mysql/tls.h"

namespace tailrace::mysql {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr Duration kConnectTimeout(10'000);
constexpr Duration kStreamIdleTimeout(60'000);

// The long timeouts keep the session open while the pipeline's other endpoint is slow.
constexpr const char* kSettings =
    "SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_mode = '', "
    "lc_messages = 'en_US', autocommit = 1, completion_type = 0, sql_auto_is_null = 0, "
    "sql_big_selects = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615, "
    "sql_quote_show_create = 1, sql_notes = 1, max_sort_length = 4096, wait_timeout = 2000000, "
    "net_read_timeout = 2000000, net_write_timeout = 2000000, lock_wait_timeout = 2000000, ";

const char* ToNullableCString(const std::string& text) {
  return text.empty() ? nullptr : text.c_str();
}

MYSQL* CreateHandle() {
  [[maybe_unused]] static const int once = mysql_server_init(0, nullptr, nullptr);
  return mysql_init(nullptr);
}

// Whether session `id` is doing anything other than waiting for its client.
bool IsSessionBusy(uint64_t id, Connection& monitor) {
  const sql::TextRows rows = monitor.Query(fmt::format(
      "SELECT command <> 'Sleep' AND coalesce(state, '') NOT REGEXP '(from|to) (net|client)$' "
      "FROM information_schema.processlist WHERE id = {}",
      id));
  if (!rows.empty()) return rows[0].at(0) == "1";
  // A session is hidden from the process list while it runs another user's trigger or view.
  const auto error = monitor.TryQuery(fmt::format(
      "{} {}", monitor.is_mariadb() ? "SHOW EXPLAIN FOR" : "EXPLAIN FOR CONNECTION", id));
  return !error || error->code() != kNoSuchThread;
}

}  // namespace

// Tracks the connection that is calling the client library, whose callbacks do not identify it.
class Connection::CallScope {
 public:
  explicit CallScope(Connection* connection) : outer_(std::exchange(current_, connection)) {
    connection->wait_timer_.reset();
    connection->stall_detector_.Reset();
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { current_ = outer_; }

  static int Wait(my_socket socket, my_bool to_read, int /*timeout*/) {
    return current_ != nullptr && current_->WaitForSocket(socket, to_read != 0) ? 1 : -1;
  }

  static int OpenFile(void** /*state*/, const char* /*name*/, void* /*data*/) {
    return current_->infile_callback_ != nullptr ? 0 : 1;
  }

  static int ReadFile(void* /*state*/, char* buffer, unsigned capacity) {
    try {
      if (current_->unsent_.empty()) current_->unsent_ = (*current_->infile_callback_)();
    } catch (...) {
      current_->infile_error_ = std::current_exception();
    }
    const size_t size = current_->unsent_.copy(buffer, capacity);
    current_->unsent_.remove_prefix(size);
    return static_cast<int>(size);
  }

  static void CloseFile(void* /*state*/) {}

  static int GetFileError(void* /*state*/, char* buffer, unsigned capacity) {
    *fmt::format_to_n(buffer, capacity - 1, "the server requested a local file").out = '\0';
    return 2068;
  }

 private:
  static inline thread_local Connection* current_ = nullptr;
  Connection* outer_;
};

std::string Quote(std::string_view name) { return QuoteWith(name, '`'); }

std::string Quote(const TableName& name) { return Quote(name.schema) + "." + Quote(name.table); }

std::string QuoteLiteral(std::string_view text) {
  std::string literal = "'";
  AppendEscaped(literal, text);
  return literal + "'";
}

void AppendEscaped(std::string& out, std::string_view bytes) {
  static constexpr std::array<char, 256> kEscapes = [] {
    std::array<char, 256> escapes{'0'};
    escapes['\t'] = 't';
    escapes['\n'] = 'n';
    escapes['\\'] = '\\';
    escapes['\''] = '\'';
    return escapes;
  }();
  size_t unescaped_start = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const char escape = kEscapes[static_cast<uint8_t>(bytes[at])];
    if (escape == '\0') continue;
    out.append(bytes, unescaped_start, at - unescaped_start).append({'\\', escape});
    unescaped_start = at + 1;
  }
  out.append(bytes, unescaped_start);
}

Connection::Connection(Url url, Role role, Context context)
    : url_(std::move(url)),
      role_(role),
      context_(std::move(context)),
      handle_(CreateHandle(), mysql_close),
      rows_(nullptr, mysql_free_result) {
  Connect();
  if (version() < (is_mariadb() ? 100'600 : 80'000)) {
    ThrowIfAnyError(
        {{.message = fmt::format("the {} {} is version {}", role_name(), url_.ToDisplayString(),
                                 mysql_get_server_info(handle_.get())),
          .hint = "upgrade it to MySQL 8.0 or MariaDB 10.6, or later",
          .code = ErrorCode::kUnsupportedVersion}});
  }
  Query(
      kSettings +
      std::string(is_mariadb()
                      ? "max_statement_time = 0, idle_transaction_timeout = 0, "
                        "idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0"
                      : "max_execution_time = 0, information_schema_stats_expiry = 0"));
  instance_ = QueryValue(fmt::format(
      "SELECT if(connection_id() = {}, concat_ws('/', @@hostname, @@port, @@server_id), '')", id_));
}

Connection::~Connection() {
  // Otherwise the client library would read all remaining rows.
  if (rows_) shutdown(mysql_get_socket(handle_.get()), SHUT_RDWR);
}

void Connection::Connect() {
  MYSQL* handle = handle_.get();
  const unsigned protocol = url_.socket.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
  const unsigned local_infile = role_ == Role::kTarget ? 1 : 0;
  const unsigned seconds = kConnectTimeout.count() / 1000;
  mysql_optionsv(handle, MYSQL_OPT_PROTOCOL, &protocol);
  mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &local_infile);
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
  mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tailrace");
  mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, CallScope::Wait);
  // Otherwise a server could request the password in cleartext.
  if (url_.tls < Tls::kRequired)
    mysql_optionsv(
        handle, MARIADB_OPT_RESTRICTED_AUTH,
        "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec");
  mysql_set_local_infile_handler(handle, CallScope::OpenFile, CallScope::ReadFile,
                                 CallScope::CloseFile, CallScope::GetFileError, nullptr);
  std::string tls_error;
  SetUpTls(handle, url_, tls_error);

  const CallScope call(this);
  idle_timeout_ = kConnectTimeout;
  const unsigned long flags =
      CLIENT_FOUND_ROWS | (role_ == Role::kTarget ? CLIENT_MULTI_STATEMENTS : 0);
  if (mysql_real_connect(handle, url_.socket.empty() ? url_.host.c_str() : "localhost",
                         url_.user.c_str(), url_.password ? url_.password->c_str() : nullptr,
                         ToNullableCString(url_.database), url_.port,
                         ToNullableCString(url_.socket), flags) == nullptr) {
    if (interrupted_) throw MakeInterruptedError();
    if (!tls_error.empty()) throw MakeConnectError(kTlsFailure, tls_error, url_, role_name());
    throw MakeConnectError(mysql_errno(handle), mysql_error(handle), url_, role_name());
  }
  idle_timeout_.reset();
  id_ = mysql_thread_id(handle);
  const int socket = mysql_get_socket(handle);
  for (const auto& [option, value] :
       {std::pair{TCP_KEEPIDLE, 30}, {TCP_KEEPINTVL, 10}, {TCP_KEEPCNT, 3}})
    setsockopt(socket, IPPROTO_TCP, option, &value, sizeof value);
  // Otherwise TLS would block outside WaitForSocket().
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
}

bool Connection::is_mariadb() const { return mariadb_connection(handle_.get()) != 0; }

int Connection::version() const {
  return static_cast<int>(mysql_get_server_version(handle_.get()));
}

bool Connection::in_transaction() const {
  return (handle_->server_status & SERVER_STATUS_IN_TRANS) != 0;
}

std::unique_ptr<Connection> Connection::Clone() const {
  return std::make_unique<Connection>(url_, role_, context_);
}

sql::TextRows Connection::Query(const std::string& sql, std::string purpose) {
  Send(sql, std::move(purpose));
  sql::TextRows rows;
  while (std::optional<StatementResult> result = NextResult()) rows = std::move(result->rows);
  return rows;
}

std::string Connection::QueryValue(const std::string& sql) {
  const sql::TextRows rows = Query(sql);
  return rows.empty() ? "" : rows[0][0];
}

std::vector<sql::TextRows> Connection::QueryAll(const std::string& sql) {
  // A source connection otherwise accepts only single statements, because it runs user-supplied
  // conditions.
  const auto set_option = [&](enum_mysql_set_option option) {
    const CallScope call(this);
    if (role_ == Role::kSource && mysql_set_server_option(handle_.get(), option) != 0)
      ThrowLastError();
  };
  set_option(MYSQL_OPTION_MULTI_STATEMENTS_ON);
  Send(sql, "answer");
  std::vector<sql::TextRows> results;
  while (std::optional<StatementResult> result = NextResult())
    results.push_back(std::move(result->rows));
  set_option(MYSQL_OPTION_MULTI_STATEMENTS_OFF);
  return results;
}

void Connection::Send(std::string_view sql, std::string purpose) {
  const CallScope call(this);
  purpose_ = std::move(purpose);
  has_first_result_ = false;
  if (mysql_real_query(handle_.get(), std::to_address(sql.begin()), sql.size()) != 0)
    ThrowLastError();
  has_first_result_ = true;
}

std::optional<StatementResult> Connection::NextResult() {
  const CallScope call(this);
  MYSQL* handle = handle_.get();
  if (!std::exchange(has_first_result_, false)) {
    const int status = mysql_next_result(handle);
    if (status < 0) return std::nullopt;
    if (status > 0) ThrowLastError();
  }
  StatementResult statement_result;
  if (const unsigned width = mysql_field_count(handle); width > 0) {
    const decltype(rows_) result(mysql_store_result(handle), mysql_free_result);
    if (!result) ThrowLastError();
    while (char** values = mysql_fetch_row(result.get())) {
      const unsigned long* sizes = mysql_fetch_lengths(result.get());
      auto& row = statement_result.rows.emplace_back();
      for (unsigned column = 0; column < width; ++column)
        row.emplace_back(std::string_view(values[column], sizes[column]));
    }
  }
  statement_result.affected_rows = static_cast<int64_t>(mysql_affected_rows(handle));
  statement_result.warning_count = mysql_warning_count(handle);
  return statement_result;
}

StatementResult Connection::LoadData(const std::string& sql, std::string purpose,
                                     const InfileCallback& callback) {
  infile_callback_ = &callback;
  unsent_ = {};
  infile_error_ = nullptr;
  const absl::Cleanup reset_callback = [this] { infile_callback_ = nullptr; };
  Send(sql, std::move(purpose));
  StatementResult result = NextResult().value();
  if (infile_error_) std::rethrow_exception(infile_error_);
  return result;
}

void Connection::Select(const std::string& sql, std::string purpose) {
  Send(sql, std::move(purpose));
  rows_.reset(mysql_use_result(handle_.get()));
  if (!rows_) ThrowLastError();
}

bool Connection::NextRow(std::span<Cell> cells) {
  const CallScope call(this);
  char** values = mysql_fetch_row(rows_.get());
  if (values == nullptr) {
    const unsigned code = mysql_errno(handle_.get());
    const std::string message = mysql_error(handle_.get());
    rows_.reset();
    if (interrupted_) ThrowLastError();
    if (code != 0) throw MakeServerError(code, message, role_name());
    return false;
  }
  const unsigned long* sizes = mysql_fetch_lengths(rows_.get());
  for (size_t column = 0; column < cells.size(); ++column)
    cells[column] =
        values[column] != nullptr ? Cell::FromBytes({values[column], sizes[column]}) : Cell();
  return true;
}

void Connection::AbandonRows() {
  if (!rows_) return;
  Cancel();
  const CallScope call(this);
  rows_.reset();
}

void Connection::SendCommand(int command, std::string_view arguments, std::string purpose) {
  const CallScope call(this);
  purpose_ = std::move(purpose);
  idle_timeout_ = kStreamIdleTimeout;
  id_ = 0;  // No KILL is needed: the command ends when sending its next packet fails.
  if (handle_->methods->db_command(handle_.get(), static_cast<enum_server_command>(command),
                                   std::to_address(arguments.begin()), arguments.size(),
                                   /*skip_check=*/1, nullptr) != 0)
    ThrowLastError();
}

std::string_view Connection::NextPacket() {
  const CallScope call(this);
  const unsigned long size = mysql_net_read_packet(handle_.get());
  if (size == packet_error) ThrowLastError();
  return {reinterpret_cast<const char*>(handle_->net.read_pos), size};
}

// The server does not notice a disconnected client until the statement ends.
void Connection::Cancel() const noexcept {
  try {
    if (id_ != 0)
      Connection(url_, role_, {.log = context_.log}).Query(fmt::format("KILL QUERY {}", id_));
  } catch (...) {  // NOLINT(bugprone-empty-catch): cancellation is best effort.
  }
}

// Under TLS the client library requests a read even when a write is blocked. So a full socket is
// also polled for POLLOUT, and the library retries after one poll interval, in case the socket has
// just become writable.
bool Connection::WaitForSocket(int socket, bool to_read) {
  waited_ = true;
  pollfd watched{.fd = socket, .events = POLLOUT};
  if (to_read) watched.events = poll(&watched, 1, 0) > 0 ? POLLIN : POLLIN | POLLOUT;
  if (!wait_timer_) wait_timer_.emplace();
  while (poll(&watched, 1, kPollMilliseconds) <= 0) {
    interrupted_ = context_.stop.stop_requested() || stop_token_.stop_requested();
    is_stalled_ = !idle_timeout_ && stall_detector_.RecordIdleTime(Duration(kPollMilliseconds)) &&
                  DetectStall(watched);
    if (interrupted_ || is_stalled_ || (idle_timeout_ && wait_timer_->elapsed() > *idle_timeout_)) {
      errno = ETIMEDOUT;
      return false;
    }
    if (wait_timer_->ShouldLog())
      context_.log->Info(fmt::format("waiting for the {} to {}", role_name(), purpose_));
    if (to_read) return true;
  }
  wait_timer_.reset();
  stall_detector_.Reset();
  return true;
}

// If the connection is stalled, also kills its session, which would otherwise keep its locks.
bool Connection::DetectStall(pollfd& socket) const noexcept {
  if (instance_.empty()) return false;
  try {
    Connection other(url_, role_, context_);
    other.idle_timeout_ = kConnectTimeout;
    // After a server restart, another session may have the same id.
    const sql::TextRows uptime = other.Query("SHOW GLOBAL STATUS LIKE 'Uptime'");
    if (other.instance_ != instance_) return false;
    if (ToNumber<double>(uptime.at(0).at(1)).value_or(0) + 2 < SecondsSince(connected_at_))
      return true;
    if (IsSessionBusy(id_, other) || poll(&socket, 1, sql::StallDetector::kGraceMilliseconds) != 0)
      return false;
    try {
      other.Query(fmt::format("KILL {}", id_));
    } catch (const ServerError&) {  // NOLINT(bugprone-empty-catch): the session has ended.
    }
    return true;
  } catch (...) {
    return false;
  }
}

void Connection::ThrowLastError() {
  if (is_stalled_) throw sql::StallDetector::MakeStalledError(role_name());
  if (!interrupted_)
    throw MakeServerError(mysql_errno(handle_.get()), mysql_error(handle_.get()), role_name());
  Cancel();
  id_ = 0;
  throw MakeInterruptedError();
}

std::string QueryInstanceId(Connection& connection) {
  return connection.QueryValue(
      fmt::format("SELECT concat_ws('/', 'mysql', @@hostname, @@port, @@datadir, {})",
                  connection.is_mariadb() ? "@@server_id" : "@@server_uuid"));
}

}  // namespace tailrace::mysql
