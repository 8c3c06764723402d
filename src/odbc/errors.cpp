#include "odbc/errors.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::odbc {
namespace {

bool HasCode(const DiagnosticRecords& records, const std::vector<int>& codes) {
  return std::ranges::any_of(records, [&](const DiagnosticRecord& record) {
    return std::ranges::contains(codes, record.code);
  });
}

bool HasState(const DiagnosticRecords& records, const std::vector<const char*>& prefixes) {
  return std::ranges::any_of(records, [&](const DiagnosticRecord& record) {
    return std::ranges::any_of(
        prefixes, [&](const char* prefix) { return record.state.starts_with(prefix); });
  });
}

// Transient errors: a lost or failed connection, a deadlock or serialization failure, a timeout, or
// a server that is out of resources or shutting down.
bool IsTransient(const DiagnosticRecords& records, const ErrorCodeMap& errors) {
  return HasCode(records, errors.transient) || HasState(records, errors.transient_states) ||
         HasState(records, {"08", "40001", "40003", "HYT"});
}

DiagnosticRecord GetPrimaryRecord(const DiagnosticRecords& records) {
  const auto error = std::ranges::find_if_not(records, &DiagnosticRecord::is_warning);
  if (error != records.end()) return *error;
  return records.empty() ? DiagnosticRecord{"HY000", 0, "the driver returned no diagnostic record"}
                         : records[0];
}

std::string FormatRecord(const DiagnosticRecord& record, const Url& url) {
  // Strips the bracketed names of the components that relayed the message.
  std::string_view message = record.message;
  while (message.starts_with('[') && message.contains(']'))
    message = absl::StripLeadingAsciiWhitespace(message.substr(message.find(']') + 1));
  return fmt::format("{} (code {}, SQLSTATE {})",
                     TruncateUtf8(url.RedactSecrets(std::string(message)), 500), record.code,
                     record.state);
}

}  // namespace

const char* ToString(ConnectionRole role) {
  return role == ConnectionRole::kSource ? "source" : "target";
}

Error ToError(const DiagnosticRecords& records, const Url& url, ConnectionRole role, bool is_dead) {
  const ErrorCodeMap& errors = url.vendor->errors;
  const DiagnosticRecord first = GetPrimaryRecord(records);
  const std::string cause = FormatRecord(first, url);
  Diagnostic problem{.message = fmt::format("{} error: {}", ToString(role), cause)};
  if (is_dead || HasState(records, {"08"}))
    problem.message = fmt::format("lost the {} connection: {}", ToString(role), cause);
  if (is_dead || IsTransient(records, errors)) return {ErrorKind::kTransient, problem};
  if (const auto fix = errors.hints.find(first.code); fix != errors.hints.end()) {
    problem.hint = fix->second;
    return {ErrorKind::kFatal, problem};
  }
  if (role == ConnectionRole::kSource && HasCode(records, errors.lossy_warnings))
    problem.hint = "correct the value at the source, or exclude its column or its row";
  const bool is_key_conflict =
      HasCode(records, errors.conflicts) &&
      (errors.non_conflict_text == nullptr || !first.message.contains(errors.non_conflict_text));
  const bool is_invalid_value =
      HasCode(records, errors.invalid_values) || HasCode(records, errors.conflicts) ||
      HasState(records, {"22", "23502", "23514", "01004"}) ||
      (first.code >= errors.user_error_range.first && first.code <= errors.user_error_range.second);
  problem.conflict = is_key_conflict || (!is_invalid_value && HasState(records, {"23"}));
  if (role == ConnectionRole::kSource || (!is_invalid_value && !problem.conflict))
    return {ErrorKind::kFatal, problem};
  problem.hint = kRejectedRowHint;
  return {ErrorKind::kRow, problem};
}

Error ToConnectError(const DiagnosticRecords& records, const Url& url, ConnectionRole role) {
  const ErrorCodeMap& errors = url.vendor->errors;
  // A driver may add its own "cannot connect" record to the server's login error.
  const auto login_error = std::ranges::find_if(records, [&](const DiagnosticRecord& record) {
    return HasCode({record}, errors.login_failures) || record.state.starts_with("28");
  });
  const bool is_login = login_error != records.end();
  const bool is_transient = !is_login && IsTransient(records, errors);
  const std::string cause = FormatRecord(is_login ? *login_error : GetPrimaryRecord(records), url);
  return {is_transient ? ErrorKind::kTransient : ErrorKind::kFatal,
          Diagnostic{
              .message = fmt::format("cannot connect to the {} {}: {}{}", ToString(role),
                                     url.ToDisplayString(), cause, is_login ? "" : errors.tls_hint),
              .hint = is_transient ? "check the host and the port, and that the server is running"
                                   : fmt::format("check the URL's user, password and {}",
                                                 Lowercase(url.vendor->database)),
              .code = is_login ? ErrorCode::kAuthentication : ErrorCode::kCannotConnect}};
}

bool IsTableExistsError(const DiagnosticRecords& records, const ErrorCodeMap& errors) {
  return HasCode(records, errors.table_exists) || HasState(records, {errors.table_exists_state});
}

}  // namespace tailrace::odbc
