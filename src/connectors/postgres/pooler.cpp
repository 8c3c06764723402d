#include "connectors/postgres/pooler.h"

#include <fmt/format.h>
#include <poll.h>

#include "common/strings.h"

namespace tailrace::postgres {
namespace {

constexpr const char* kSessionId =
    "SELECT pg_catalog.concat(pg_catalog.pg_backend_pid(), ' ', "
    "pg_catalog.pg_postmaster_start_time())";
constexpr int kProbeRounds = 3;
constexpr int kProbeTimeoutMilliseconds = 1000;

// Returns an empty string after an error or a timeout, as when a session pool is exhausted.
std::string QuerySessionId(PGconn* probe) {
  if (PQsendQuery(probe, kSessionId) == 0) return {};
  for (std::string id;;) {
    while (PQisBusy(probe) != 0) {
      pollfd socket{.fd = PQsocket(probe), .events = POLLIN};
      if (poll(&socket, 1, kProbeTimeoutMilliseconds) <= 0 || PQconsumeInput(probe) == 0) return {};
    }
    const Result result(PQgetResult(probe));
    if (!result) return id;
    if (!result.empty()) id = result[0].GetText(0);
  }
}

// A transaction pooler either lends the idle session to the probe or gives the connection another
// one. Two queries in a row also expose a round robin over two sessions.
bool SharesSessions(Connection& connection, PGconn* probe) {
  const auto query_own_id = [&] { return connection.QueryValue(kSessionId); };
  const std::string id = query_own_id();
  for (int round = 0; round < kProbeRounds; ++round) {
    if (QuerySessionId(probe) == id || query_own_id() != id || query_own_id() != id) return true;
  }
  return false;
}

// Neon's proxy reports a process id of its own on every URL, but pools only on a `-pooler` host.
bool IsDirectNeonConnection(Connection& connection, const PGconn* probe) {
  const char* host = PQhost(probe);
  return host != nullptr && !Lowercase(host).contains("-pooler") &&
         connection.HasRows(
             "SELECT WHERE pg_catalog.current_setting('neon.timeline_id', true) <> ''");
}

}  // namespace

void CheckPooler(Connection& connection, PGconn* probe, std::string_view side) {
  const std::string subject = fmt::format("the {} {}", side, connection.url().display());
  constexpr const char* kConnectDirectly =
      "use the server's direct URL (on Neon, the host without -pooler; on Supabase, the host "
      "db.PROJECT.supabase.co)";
  if (SharesSessions(connection, probe)) {
    ThrowIfAnyError(
        {{.message = subject + " is a connection pooler in transaction mode, where tailrace's "
                               "session settings would leak to other clients",
          .hint = kConnectDirectly}});
  }
  if (connection.context().Allows(Risk::kSessionPooler) ||
      IsDirectNeonConnection(connection, probe))
    return;
  throw SessionPoolerError(
      ErrorKind::kFatal,
      {.message = subject + " is a connection pooler, where tailrace's session settings could leak "
                            "to other clients",
       .hint = fmt::format("{}; or, if it pools by session and resets each session, add {}",
                           kConnectDirectly, FormatAllowOption(Risk::kSessionPooler)),
       .code = ErrorCode::kRiskNotAllowed});
}

}  // namespace tailrace::postgres
