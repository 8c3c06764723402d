#include "connectors/postgres/connection.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "connectors/postgres/pooler.h"

namespace tailrace::postgres {
namespace {

constexpr Duration kSocketPollInterval(50);
constexpr size_t kMaxPreparedStatements = 200;

// Identifies the server and the session. A pooler reports its own process id, and a load balancer
// may route to another server.
constexpr const char* kIdentifySessionSql =
    "SELECT format('pg_catalog.pg_postmaster_start_time() = %L', pg_postmaster_start_time()), "
    "format('pid = %s AND backend_start <= %L', pg_backend_pid(), clock_timestamp())";

std::unique_ptr<PGconn, decltype(&PQfinish)> Connect(const Url& url, Role role) {
  // The URL (dbname) overrides the parameters before it, but not those after it.
  const auto parameters = std::to_array<std::pair<const char*, const char*>>({
      {"fallback_application_name", "tailrace"},
      {"connect_timeout", "10"},
      {"keepalives_idle", "30"},
      {"keepalives_interval", "10"},
      {"keepalives_count", "3"},
      {"dbname", url.secret_text().c_str()},
      {"client_encoding", "UTF8"},
      // PgBouncer before 1.23 rejects this parameter with any value, and libpq omits an empty one.
      {"replication", role == Role::kReplication ? "database" : ""},
  });
  std::array<const char*, parameters.size() + 1> keys{};
  std::array<const char*, parameters.size() + 1> values{};
  for (size_t i = 0; i < parameters.size(); ++i) std::tie(keys[i], values[i]) = parameters[i];
  return {PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1), PQfinish};
}

bool StartsCopy(const Result& result) {
  const ExecStatusType status = PQresultStatus(result.get());
  return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

}  // namespace

Connection::Connection(Url url, Role role, Context context)
    : url_(std::move(url)),
      role_(role),
      context_(std::move(context)),
      handle_(Connect(url_, role)) {
  if (PQstatus(handle_.get()) != CONNECTION_OK)
    throw MakeConnectError(handle_.get(), url_, role_name());
  if (major_version() < 13) {
    ThrowIfAnyError(
        {{.message = fmt::format("the {} is PostgreSQL {}", role_name(), major_version()),
          .hint = "upgrade it to 13 or later",
          .code = ErrorCode::kUnsupportedVersion}});
  }
  PQsetnonblocking(handle_.get(), 1);
  const auto record_notice = [](void* self, const PGresult* notice) {
    const char* code = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    if (code != nullptr) static_cast<Connection*>(self)->last_warning_sqlstate_ = code;
  };
  PQsetNoticeReceiver(handle_.get(), record_notice, this);
  backend_pid_ = Query("SELECT pg_catalog.pg_backend_pid() AS pid")[0].GetNumber<int>("pid");
  if (is_pooled()) CheckPooler(*this, Connect(url_, Role::kSource).get(), role_name());
  Configure();
}

void Connection::Configure() {
  std::string sql =
      "SET statement_timeout = 0; SET lock_timeout = 0; "
      "SET idle_in_transaction_session_timeout = 0; SET standard_conforming_strings = on; "
      "SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET timezone = 'UTC'; "
      "SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; "
      "SET xmloption = content; SET array_nulls = on; SET quote_all_identifiers = off; "
      "SET row_security = off; SET jit = off; SET client_min_messages = warning; "
      "SET default_transaction_isolation = 'read committed'; "
      "SET default_transaction_read_only = off; SET tcp_keepalives_idle = 30; "
      "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;";
  if (major_version() >= 14) sql += "SET idle_session_timeout = 0;";
  if (major_version() >= 17) sql += "SET transaction_timeout = 0;";
  // On the source, this makes names in values (regclass) and in types always schema-qualified.
  if (role_ != Role::kTarget) sql += "SET search_path = '';";
  if (role_ == Role::kReplication) sql += "SET wal_sender_timeout = '60s';";
  sql += kIdentifySessionSql;
  Result session(nullptr);
  try {
    // If this process is killed, the server then releases its locks even during a long statement.
    session = Query(
        (major_version() >= 14 ? "SET client_connection_check_interval = '500ms';" : "") + sql);
  } catch (const ServerError& error) {
    // The server's platform does not support the setting.
    if (error.sqlstate() != "22023") throw;
    session = Query(sql);
  }
  server_predicate_ = session[0].GetText(0);
  session_predicate_ = session[0].GetText(1);
  // The server would validate SQL_ASCII text as UTF-8, and fail a whole stream for one invalid
  // value.
  if (charset() == Charset::kAnyBytes) DisableEncodingConversion();
}

Charset Connection::charset() const {
  const char* status = PQparameterStatus(handle_.get(), "server_encoding");
  const std::string_view encoding = status != nullptr ? status : "UTF8";
  if (encoding == "UTF8") return Charset::kUnicode;
  return encoding == "SQL_ASCII" ? Charset::kAnyBytes : Charset::kOther;
}

Result Connection::Query(const std::string& sql, std::string purpose) {
  Send(sql, std::move(purpose));
  return Finish();
}

void Connection::Send(const std::string& sql, std::string purpose) {
  purpose_ = std::move(purpose);
  if (PQsendQuery(handle_.get(), sql.c_str()) == 0) ThrowConnectionLost();
  Flush();
}

Result Connection::ReceiveResult() {
  for (SlowWaitTimer wait_timer; busy();) WaitForSocket(POLLIN, wait_timer);
  return Result(PQgetResult(handle_.get()));
}

Result Connection::NextResult() {
  Result result = ReceiveResult();
  if (!result || PQresultStatus(result.get()) != PGRES_FATAL_ERROR) return result;
  try {
    while (ReceiveResult()) {
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): report the first error.
  }
  throw MakeServerError(result.get(), role_name());
}

Result Connection::Finish() {
  Result last(nullptr);
  while (Result result = NextResult()) {
    last = std::move(result);
    if (StartsCopy(last)) break;
  }
  return last;
}

void Connection::Parse(const std::string& sql) {
  purpose_ = "check a statement";
  if (PQsendPrepare(handle_.get(), "", sql.c_str(), 0, nullptr) == 0) ThrowConnectionLost();
  Flush();
  Finish();
}

void Connection::ExecutePipeline(std::span<const PreparedExecution> executions, std::string purpose,
                                 std::vector<Result>& results) {
  if (prepared_count_ > kMaxPreparedStatements) DeallocatePrepared();
  purpose_ = std::move(purpose);
  PGconn* handle = handle_.get();
  if (PQenterPipelineMode(handle) == 0) ThrowConnectionLost();
  std::vector<bool> executes;  // Per request: false for a prepare.
  for (const PreparedExecution& execution : executions) {
    if (SendExecution(execution)) executes.push_back(false);
    executes.push_back(true);
  }
  if (PQpipelineSync(handle) == 0) ThrowConnectionLost();
  Flush();
  Result failure(nullptr);
  for (size_t request = 0;;) {
    if (PQstatus(handle) != CONNECTION_OK) ThrowConnectionLost();
    Result result = ReceiveResult();
    if (!result) continue;  // Between two requests' results.
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_PIPELINE_SYNC) break;
    if (failure) continue;
    if (status == PGRES_FATAL_ERROR) {
      failure = std::move(result);
    } else if (executes.at(request++)) {
      results.push_back(std::move(result));
    }
  }
  if (PQexitPipelineMode(handle) == 0) ThrowConnectionLost();
  if (!failure) return;
  prepared_.clear();  // The server skipped every request after the failure.
  throw MakeServerError(failure.get(), role_name());
}

std::vector<Result> Connection::QueryWithParameters(std::initializer_list<std::string_view> queries,
                                                    std::initializer_list<std::string> texts) {
  std::vector<BoundParameter> parameters;
  for (const std::string& text : texts) parameters.push_back({text});
  std::vector<PreparedExecution> executions;
  for (const std::string_view sql : queries) executions.push_back({sql, parameters});
  std::vector<Result> results;
  ExecutePipeline(executions, "answer", results);
  return results;
}

void Connection::DeallocatePrepared() {
  prepared_.clear();
  if (prepared_count_ > 0) Query("DEALLOCATE ALL");
  prepared_count_ = 0;
}

bool Connection::SendExecution(const PreparedExecution& execution) {
  const auto [statement, is_new] = prepared_.try_emplace(execution.sql);
  std::string& name = statement->second;
  if (is_new) {
    name = fmt::format("_tailrace_{}", prepared_count_++);
    if (PQsendPrepare(handle_.get(), name.c_str(), statement->first.c_str(), 0, nullptr) == 0)
      ThrowConnectionLost();
  }
  const size_t count = execution.parameters.size();
  std::vector<const char*> values(count);
  std::vector<int> lengths(count);
  std::vector<int> formats(count);
  for (size_t index = 0; index < count; ++index) {
    const auto& [bytes, binary] = execution.parameters[index];
    if (!bytes) continue;
    values[index] = bytes->c_str();
    lengths[index] = static_cast<int>(bytes->size());
    formats[index] = binary ? 1 : 0;
  }
  if (PQsendQueryPrepared(handle_.get(), name.c_str(), static_cast<int>(count), values.data(),
                          lengths.data(), formats.data(), 0) == 0)
    ThrowConnectionLost();
  return is_new;
}

void Connection::PutCopyData(std::string_view bytes) {
  // A message may not exceed 1 GB, and a row may.
  constexpr size_t kMaxCopyMessageBytes = size_t{1} << 20;
  while (!bytes.empty()) {
    const std::string_view chunk = bytes.substr(0, kMaxCopyMessageBytes);
    if (PQputCopyData(handle_.get(), std::to_address(chunk.begin()),
                      static_cast<int>(chunk.size())) != 1)
      ThrowConnectionLost();
    Flush();
    bytes.remove_prefix(chunk.size());
  }
}

void Connection::PutCopyEnd(const char* error_message) {
  if (PQputCopyEnd(handle_.get(), error_message) != 1) ThrowConnectionLost();
  Flush();
}

std::optional<std::string_view> Connection::TryCopyData() {
  char* data = nullptr;
  const int size = PQgetCopyData(handle_.get(), &data, /*async=*/1);
  copy_data_.reset(data);
  if (size > 0) return std::string_view(data, size);
  if (size == 0) return std::nullopt;
  if (size < -1) ThrowConnectionLost();
  Finish();
  return std::string_view();
}

std::string_view Connection::AwaitCopyData() {
  if (const auto data = TryCopyData()) return *data;
  for (SlowWaitTimer wait_timer;;) {
    WaitForSocket(POLLIN, wait_timer);
    if (const auto data = TryCopyData()) return *data;
  }
}

void Connection::Receive(Duration timeout) { Poll(POLLIN, std::min(timeout, kSocketPollInterval)); }

bool Connection::has_input() const {
  pollfd socket{.fd = PQsocket(handle_.get()), .events = POLLIN};
  return poll(&socket, 1, 0) > 0;
}

void Connection::SetReceiveBufferSize(int bytes) {
  setsockopt(PQsocket(handle_.get()), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
}

void Connection::Flush() {
  for (SlowWaitTimer wait_timer;;) {
    const int unsent = PQflush(handle_.get());
    if (unsent == 0) return;
    if (unsent < 0) ThrowConnectionLost();
    WaitForSocket(POLLIN | POLLOUT, wait_timer);
  }
}

void Connection::WaitForSocket(int events, SlowWaitTimer& wait_timer) {
  if (deadline_ ? Clock::now() > *deadline_
                : context_.stop.stop_requested() || stop_token_.stop_requested()) {
    Cancel();
    throw MakeInterruptedError();
  }
  if (!deadline_ && wait_timer.ShouldLog()) {
    context_.log->Info(
        fmt::format("waiting for the {} to {}{}", role_name(), purpose_, DescribeBlockers()));
  }
  Poll(events, kSocketPollInterval);
}

void Connection::Poll(int events, Duration timeout) {
  pollfd socket{.fd = PQsocket(handle_.get()), .events = static_cast<int16_t>(events)};
  if (socket.fd < 0) ThrowConnectionLost();
  if (poll(&socket, 1, static_cast<int>(timeout.count())) != 0) {
    stall_detector_.Reset();
  } else if (stall_detector_.RecordIdleTime(timeout)) {
    ThrowIfStalled(socket);
  }
  // Reads even without POLLIN, because TLS may have buffered bytes.
  if (socket.revents != POLLOUT && PQconsumeInput(handle_.get()) == 0) {
    // Prefers the server's final error message to a generic connection error.
    if (!busy()) {
      const Result last(PQgetResult(handle_.get()));
      if (last && PQresultStatus(last.get()) == PGRES_FATAL_ERROR)
        throw MakeServerError(last.get(), role_name());
    }
    ThrowConnectionLost();
  }
}

Result Connection::QueryOnNewConnection(const std::string& sql) const {
  const auto other = Connect(url_, Role::kSource);
  // Under a default role, pg_stat_activity would hide the login user's own sessions.
  return Result(PQexec(other.get(), ("SET LOCAL ROLE NONE; " + sql).c_str()));
}

// A WAL reader requests a reply every second, so its walsender is never legitimately idle for long.
void Connection::ThrowIfStalled(pollfd& socket) const {
  if (session_predicate_.empty()) throw sql::StallDetector::MakeStalledError(role_name());
  const std::string from_session = "FROM pg_catalog.pg_stat_activity WHERE " + session_predicate_;
  const Result idle = QueryOnNewConnection(fmt::format(
      "SELECT WHERE {} AND NOT EXISTS (SELECT {} AND (wait_event ~* "
      "'^(Client|WalSender(Main|WaitForWal|WriteData))' AND state <> 'disabled') IS NOT TRUE)",
      server_predicate_, from_session));
  if (idle.empty() || poll(&socket, 1, sql::StallDetector::kGraceMilliseconds) != 0) return;
  // Otherwise the session would keep its locks and its slot.
  std::ignore = QueryOnNewConnection(fmt::format(
      "SELECT pg_catalog.pg_terminate_backend(pid) {} AND {}", from_session, server_predicate_));
  throw sql::StallDetector::MakeStalledError(role_name());
}

std::string Connection::DescribeBlockers() const {
  const std::string sql = fmt::format(
      "SELECT concat_ws(', ', 'process ' || pid, 'user ' || usename, "
      "nullif(application_name, ''), state, "
      "'in a transaction for ' || date_trunc('second', now() - xact_start)) AS who "
      "FROM pg_catalog.pg_stat_activity WHERE pid = ANY (pg_catalog.pg_blocking_pids({}))",
      backend_pid());
  const std::vector<std::string> blockers = QueryOnNewConnection(sql).GetFirstColumn();
  return blockers.empty() ? "" : "; it is blocked by " + Join(blockers, "; and by ");
}

void Connection::Drain() {
  stop_token_ = {};
  if (PQtransactionStatus(handle_.get()) != PQTRANS_ACTIVE) return;
  Cancel();
  try {
    if (!StartsCopy(Finish())) return;
    while (!AwaitCopyData().empty()) {
    }
  } catch (const ServerError& error) {
    if (error.sqlstate() != "57014") throw;  // Cancelled.
  }
}

void Connection::Cancel() noexcept {
  const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> request(
      PQcancelCreate(handle_.get()), PQcancelFinish);
  if (PQcancelStart(request.get()) == 0) return;
  // PQcancelBlocking() would hang for as long as the server is unreachable.
  PostgresPollingStatusType status = PGRES_POLLING_WRITING;
  while (status == PGRES_POLLING_WRITING || status == PGRES_POLLING_READING) {
    pollfd socket{
        .fd = PQcancelSocket(request.get()),
        .events = static_cast<int16_t>(status == PGRES_POLLING_READING ? POLLIN : POLLOUT)};
    if (poll(&socket, 1, 1000) <= 0) return;
    status = PQcancelPoll(request.get());
  }
}

std::string QueryLocale(Connection& connection) {
  // Uses JSON because the columns of pg_database vary by version.
  return connection.QueryValue(
      "SELECT concat_ws('/', encoding, datcollate, datctype, to_jsonb(d) ->> 'daticulocale', "
      "to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticurules') "
      "FROM pg_database d WHERE datname = current_database()");
}

}  // namespace tailrace::postgres
