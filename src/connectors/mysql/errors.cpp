#include "connectors/mysql/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

bool IsOneOf(unsigned code, std::initializer_list<unsigned> codes) {
  return std::ranges::contains(codes, code);
}

// The connection failed or was lost, or the server is full, busy, shutting down or read-only.
bool IsTransient(unsigned code) {
  return IsOneOf(
      code,
      {1021,      1040, 1041, 1053, 1135, 1152, 1158, 1159, 1160, 1161, 1203, kLockWaitTimeout,
       kDeadlock, 1226, 1317, 1412, 1836, 1927, 2002, 2003, 2005, 2006, 2013, 2055,
       3032,      3101, 4031, 5014});
}

// A duplicate key or a foreign key violation.
bool IsConflict(unsigned code) {
  return IsOneOf(code, {1022, 1062, 1169, 1216, 1217, 1451, 1452, 1557, 1586, 1761, 1762});
}

// A value is NULL, too long, out of range or malformed; or a check constraint, partition or trigger
// rejects it.
bool IsInvalidValue(unsigned code) {
  return IsOneOf(code, {1048, 1118, 1264, 1265, 1267, 1270, 1271, 1292, 1300, 1301, 1364,
                        1365, 1366, 1367, 1406, 1416, 1526, 1643, 1644, 1690, 1918, 1977,
                        3037, 3140, 3141, 3157, 3643, 3819, 3854, 3988, 4025, 6136});
}

const char* GetErrorHint(unsigned code) {
  if (IsAccessDenied(code))
    return "grant the privilege; docs/connectors/mysql.md lists the required privileges";
  if (code == 1038) return "increase the server's sort_buffer_size";
  if (code == 1665) return "run SET GLOBAL binlog_format = ROW on the target";
  if (code == 1290) return "connect to a server that accepts writes";
  if (code == 3750) return "turn sql_require_primary_key off on the target";
  if (IsOneOf(code, {1059, 1071, 1103, 1117, 1166})) return kCannotCreateTableHint;
  return "";
}

Diagnostic MakeServerDiagnostic(std::string_view verb, unsigned code, std::string_view message,
                                std::string_view side) {
  return {.message =
              fmt::format("the {} {}: {} (code {})", side, verb, TruncateUtf8(message, 500), code),
          .conflict = IsConflict(code)};
}

// The client library uses one code for both a rejected certificate and a dropped connection.
bool IsDroppedTlsConnection(unsigned code, std::string_view message) {
  const std::string lower = Lowercase(message);
  return code == kTlsFailure &&
         (lower.contains("unexpected eof") || lower.contains("reset by peer") ||
          lower.contains("broken pipe") || lower.contains("success"));
}

}  // namespace

bool IsAccessDenied(unsigned code) { return IsOneOf(code, {1044, 1142, 1143, 1227}); }

ServerError MakeServerError(unsigned code, std::string_view message, std::string_view side) {
  Diagnostic diagnostic = MakeServerDiagnostic("says", code, message, side);
  if ((code >= 2000 && code < 3000 && IsTransient(code)) || code == kTlsFailure || code == 5014) {
    return {
        ErrorKind::kTransient, {.message = fmt::format("lost the {}: {}", side, message)}, code};
  }
  if (code == 1021) diagnostic.code = ErrorCode::kDiskFull;
  if (IsAccessDenied(code)) diagnostic.code = ErrorCode::kMissingPrivilege;
  if (IsTransient(code)) return {ErrorKind::kTransient, diagnostic, code};
  if (side == "target" && (IsConflict(code) || IsInvalidValue(code))) {
    diagnostic.hint = kRejectedRowHint;
    return {ErrorKind::kRow, diagnostic, code};
  }
  diagnostic.hint = GetErrorHint(code);
  return {ErrorKind::kFatal, diagnostic, code};
}

Error MakeWarningError(unsigned code, std::string_view message) {
  Diagnostic diagnostic = MakeServerDiagnostic("warns", code, message, "target");
  diagnostic.hint = kRejectedRowHint;
  return {ErrorKind::kRow, diagnostic};
}

Error MakeConnectError(unsigned code, std::string_view message, const Url& url,
                       std::string_view side) {
  const bool is_transient = IsTransient(code) || IsDroppedTlsConnection(code, message);
  const char* hint = "check the URL; a password can also come from ~/.my.cnf or MYSQL_PWD";
  if (code == kTlsFailure || code == 3159)
    hint = "check ssl-mode and ssl-ca, and that the host name matches the server's certificate";
  if (is_transient) hint = "check the host and the port, and that the server is running";
  return {is_transient ? ErrorKind::kTransient : ErrorKind::kFatal,
          {.message =
               fmt::format("cannot connect to the {} {}: {}", side, url.ToDisplayString(), message),
           .hint = hint,
           .code = IsOneOf(code, {1044, 1045, 1698}) ? ErrorCode::kAuthentication
                                                     : ErrorCode::kCannotConnect}};
}

}  // namespace tailrace::mysql
