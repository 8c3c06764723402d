#include "connectors/postgres/errors.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::postgres {
namespace {

struct SqlStateMapping {
  std::string_view sqlstate;  // A code or a class. The first match applies.
  ErrorKind kind;
  const char* hint = "";
  ErrorCode code = ErrorCode::kFailed;
};

// Restrict, foreign key, unique and exclusion violations; and a MERGE that matched a row twice.
constexpr auto kConflicts =
    std::to_array<std::string_view>({"23001", "23503", "23505", "23P01", "21000"});

constexpr auto kSqlStateMappings = std::to_array<SqlStateMapping>({
    {"08P01", ErrorKind::kFatal},
    {"08", ErrorKind::kTransient},
    {"21", ErrorKind::kRow, kRejectedRowHint},
    {"22", ErrorKind::kRow, kRejectedRowHint},
    {"23503", ErrorKind::kRow, kForeignKeyAdvice},
    {"23", ErrorKind::kRow, kRejectedRowHint},
    {"27", ErrorKind::kRow, kRejectedRowHint},
    {"2BP01", ErrorKind::kTable,
     "alter the target table manually, or drop the objects that depend on it"},
    {"40", ErrorKind::kTransient},
    {"42501", ErrorKind::kFatal,
     "grant the privilege; docs/connectors/postgres.md lists the required privileges",
     ErrorCode::kMissingPrivilege},
    {"53100", ErrorKind::kTransient, "", ErrorCode::kDiskFull},
    {"53400", ErrorKind::kFatal},
    {"53", ErrorKind::kTransient},
    {"54000", ErrorKind::kRow, kRejectedRowHint},
    {"55006", ErrorKind::kTransient},
    {"55P03", ErrorKind::kTransient},
    {"57", ErrorKind::kTransient},
    {"P0", ErrorKind::kRow, kRejectedRowHint},
});

// libpq reports no SQLSTATE for a connection failure, so its message is matched.
constexpr auto kTransientFailures = std::to_array<std::string_view>({
    "connection refused",
    "timeout",
    "timed out",
    "closed the connection",
    "connection reset",
    "could not translate host name",
    "no route to host",
    "unreachable",
    "is the server running",
    "broken pipe",
    "syscall",
    "unexpected eof",
    "too many",
    "connection slots",
    "max_wal_senders",
    "the database system is",
    "terminating connection",
    "could not fork",
    "session is read-only",
    "server is in hot standby",
});

std::string CollapseWhitespace(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAsciiWhitespace(), absl::SkipEmpty()), " ");
}

std::string GetErrorField(const PGresult* result, int code) {
  const char* field = PQresultErrorField(result, code);
  return field != nullptr ? field : "";
}

}  // namespace

ServerError MakeServerError(const PGresult* result, std::string_view side) {
  const std::string sqlstate = GetErrorField(result, PG_DIAG_SQLSTATE);
  if (sqlstate.empty()) {
    const std::string reason = CollapseWhitespace(PQresultErrorMessage(result));
    return {
        ErrorKind::kTransient, {.message = fmt::format("lost the {}: {}", side, reason)}, "", ""};
  }
  const auto* found = std::ranges::find_if(kSqlStateMappings, [&](const SqlStateMapping& mapping) {
    return sqlstate.starts_with(mapping.sqlstate);
  });
  SqlStateMapping mapping =
      found != kSqlStateMappings.end() ? *found : SqlStateMapping{.kind = ErrorKind::kFatal};
  if (mapping.kind == ErrorKind::kRow && side != "target") mapping = {.kind = ErrorKind::kFatal};
  const std::string detail =
      CollapseWhitespace(TruncateUtf8(GetErrorField(result, PG_DIAG_MESSAGE_DETAIL), 300));
  const std::string hint = GetErrorField(result, PG_DIAG_MESSAGE_HINT);
  // A retry's log line omits Diagnostic::hint, so the server's hint goes into the message.
  const bool is_retried = mapping.kind == ErrorKind::kTransient && !hint.empty();
  return {mapping.kind,
          {.message = fmt::format("the {} says: {}{}{} (SQLSTATE {}){}", side,
                                  CollapseWhitespace(TruncateUtf8(
                                      GetErrorField(result, PG_DIAG_MESSAGE_PRIMARY), 500)),
                                  detail.empty() ? "" : ". ", detail, sqlstate,
                                  is_retried ? "; hint: " + CollapseWhitespace(hint) : ""),
           .location = {.column = GetErrorField(result, PG_DIAG_COLUMN_NAME)},
           .hint = *mapping.hint != '\0' || is_retried ? mapping.hint : hint,
           .conflict = std::ranges::contains(kConflicts, sqlstate),
           .code = mapping.code},
          sqlstate,
          GetErrorField(result, PG_DIAG_CONTEXT)};
}

Error MakeConnectionLostError(const PGconn* connection, std::string_view side) {
  return {ErrorKind::kTransient,
          {.message = fmt::format("lost the {}: {}", side,
                                  CollapseWhitespace(PQerrorMessage(connection)))}};
}

Error MakeConnectError(const PGconn* connection, const Url& url, std::string_view side) {
  const std::string reason = CollapseWhitespace(PQerrorMessage(connection));
  const std::string lower = Lowercase(reason);
  const bool is_transient =
      std::ranges::any_of(kTransientFailures,
                          [&](std::string_view text) { return lower.contains(text); }) ||
      PQping(url.secret_text().c_str()) == PQPING_REJECT;  // Detects startup in any locale.
  const bool is_login_failure = lower.contains("authentication failed") ||
                                lower.contains("no password") || lower.contains("pg_hba.conf");
  return {is_transient ? ErrorKind::kTransient : ErrorKind::kFatal,
          {.message = fmt::format("cannot connect to the {} {}: {}", side, url.display(), reason),
           .hint = is_transient
                       ? "check the host and the port, and that the server is running"
                       : "check the URL; a password can also come from PGPASSWORD or ~/.pgpass",
           .code = is_login_failure ? ErrorCode::kAuthentication : ErrorCode::kCannotConnect}};
}

}  // namespace tailrace::postgres
