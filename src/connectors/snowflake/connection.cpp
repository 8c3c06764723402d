#include "connectors/snowflake/connection.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>

#include "columnar/row_stream.h"
#include "common/environment_variables.h"
#include "common/strings.h"

namespace tailrace::snowflake {
namespace {

using Options = io::AdbcSession::Options;

constexpr const char* kAuthenticationHint =
    "add private_key_file=PATH or token_file=PATH to the URL, or set SNOWFLAKE_TOKEN";

std::string ReadTrimmedFile(const std::string& path) {
  const FileHandle file(path, O_RDONLY);
  std::string text;
  file.Read(0, file.size(), text);
  return std::string(absl::StripAsciiWhitespace(text));
}

Options MakeAuthenticationOptions(const warehouse::Url& url) {
  if (const std::string path = url.GetOption("private_key_file"); !path.empty()) {
    const std::string key = ReadTrimmedFile(path);
    if (key.starts_with("-----BEGIN RSA"))
      return {{"auth_type", "auth_jwt"}, {"client_option.jwt_private_key", path}};
    return {
        {"auth_type", "auth_jwt"},
        {"client_option.jwt_private_key_pkcs8_password",
         GetEnvironmentVariable({"SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "PRIVATE_KEY_PASSPHRASE"})},
        {"client_option.jwt_private_key_pkcs8_value", key}};
  }
  const std::string path = url.GetOption("token_file");
  const std::string token =
      path.empty() ? GetEnvironmentVariable({"SNOWFLAKE_TOKEN"}) : ReadTrimmedFile(path);
  if (token.empty())
    ThrowIfAnyError({{.message = "there is no key or token to authenticate to Snowflake with",
                      .hint = kAuthenticationHint,
                      .code = ErrorCode::kAuthentication}});
  return {{"auth_type", url.GetOption("authenticator") == "oauth" ? "auth_oauth" : "auth_pat"},
          {"client_option.auth_token", token}};
}

Options MakeConnectionOptions(const warehouse::Url& url) {
  Options driver_options = MakeAuthenticationOptions(url);
  driver_options.insert(driver_options.end(), {{"account", url.host},
                                               {"db", url.path[0]},
                                               {"warehouse", url.GetOption("warehouse")},
                                               {"role", url.GetOption("role")},
                                               {"client_option.disable_telemetry", "true"},
                                               {"client_option.app_name", "tailrace"},
                                               {"client_option.login_timeout", "30s"}});
  if (const std::vector<std::string> parts = Split(url.endpoint, ':'); parts.size() > 1) {
    driver_options.insert(driver_options.end(), {{"uri.protocol", parts[0]},
                                                 {"uri.host", parts[1].substr(2)},
                                                 {"uri.port", parts.size() > 2 ? parts[2] : ""}});
  }
  const std::string driver = GetEnvironmentVariable({"TAILRACE_SNOWFLAKE_DRIVER"});
  Options options{{"driver", driver.empty() ? "libadbc_driver_snowflake.so" : driver},
                  {"username", url.user}};
  for (const auto& [name, value] : driver_options) {
    if (!value.empty()) options.emplace_back("adbc.snowflake.sql." + name, value);
  }
  return options;
}

// Server error codes have six digits, as do the driver's own codes, 260000 to 269999.
int GetErrorCode(const io::AdbcException& failure) {
  const std::string_view message = failure.what();
  const size_t digits = std::min(message.find_first_of("0123456789"), message.size());
  if (failure.code != 0 || message.size() < digits + 7 || digits > 30) return failure.code;
  return ToNumber<int>(message.substr(digits, 6)).value_or(0);
}

[[noreturn]] void ThrowClassifiedError(const io::AdbcException& failure, bool is_authenticated) {
  // Codes for a cancelled statement, a lock timeout, and an expired session.
  constexpr std::array kTransientCodes{604, 625, 390111, 390112, 390114};
  const int code = GetErrorCode(failure);
  std::string message(TruncateUtf8(failure.what(), 500));
  std::ranges::replace(message, '\n', ' ');
  const auto contains = [&](const char* text) { return message.contains(text); };
  if (!is_authenticated && contains("Driver Manager")) {
    ThrowIfAnyError(
        {{.message = "Snowflake's ADBC driver cannot be loaded: " + message,
          .hint = "run `pip install adbc-driver-snowflake`, and set TAILRACE_SNOWFLAKE_DRIVER to "
                  "the libadbc_driver_snowflake.so in that package",
          .code = ErrorCode::kMissingDriver}});
  }
  Diagnostic problem{.message = "Snowflake error: " + message};
  const bool is_network_error = contains("dial tcp") || contains("EOF") || contains("timeout") ||
                                contains("HTTP") || contains("deadline");
  if (std::ranges::contains(kTransientCodes, code) || code / 1000 == 261 || code / 1000 == 262 ||
      code / 1000 == 264 || code == 260007 || (code == 0 && (is_authenticated || is_network_error)))
    throw Error(ErrorKind::kTransient, problem);
  if (code == 2003 || code == 2043) throw ObjectNotFoundError(problem);
  if (!is_authenticated) {
    problem.hint = fmt::format("check the account and the user; {}", kAuthenticationHint);
    problem.code = ErrorCode::kAuthentication;
  }
  if (code == 3001) {
    problem.hint = "grant the privilege to the role, or name another role with role= in the URL";
    problem.code = ErrorCode::kMissingPrivilege;
  }
  if (code == 606)
    problem.hint = "name a warehouse that the role may use, with warehouse= in the URL";
  throw Error(ErrorKind::kFatal, problem);
}

}  // namespace

template <typename Work>
auto Connection::RunAndWait(const Work& operation) {
  context_.ThrowIfStopped();
  // After a failed rollback, any DDL would commit the rest of the transaction.
  if (broken_)
    throw Error(ErrorKind::kTransient, {.message = "Snowflake could not roll a transaction back"});
  auto result = std::async(std::launch::async, operation);
  while (result.wait_for(std::chrono::seconds(30)) != std::future_status::ready)
    context_.log->Info("waiting for Snowflake");
  try {
    return result.get();
  } catch (const io::AdbcException& failure) {
    context_.ThrowIfStopped();
    ThrowClassifiedError(failure, session_ != nullptr);
  }
}

Connection::Connection(const warehouse::Url& url, const Context& context) : context_(context) {
  session_ =
      RunAndWait([&] { return std::make_unique<io::AdbcSession>(MakeConnectionOptions(url)); });
  // Overrides the account's and the user's defaults.
  Execute(
      "ALTER SESSION SET TIMEZONE = 'UTC', QUOTED_IDENTIFIERS_IGNORE_CASE = FALSE, "
      "AUTOCOMMIT = TRUE, DATE_OUTPUT_FORMAT = 'YYYY-MM-DD', "
      "TIME_OUTPUT_FORMAT = 'HH24:MI:SS.FF6', "
      "ERROR_ON_NONDETERMINISTIC_MERGE = TRUE, ROWS_PER_RESULTSET = 0, QUERY_TAG = 'tailrace'");
}

int64_t Connection::Execute(const std::string& sql) {
  return RunAndWait([&] { return session_->Execute(sql, context_.stop.get_token()); });
}

void Connection::RollBack() noexcept {
  try {
    session_->Execute("ROLLBACK");
  } catch (const io::AdbcException&) {
    broken_ = true;
  }
}

warehouse::Cursor Connection::Select(const std::string& sql) {
  columnar::OwnedArrowStream stream;
  RunAndWait([&] { session_->BeginSelect(sql, stream, context_.stop.get_token()); });
  return [rows = std::make_shared<columnar::RowStream>(stream)](warehouse::TextRow& row) {
    try {
      return rows->NextAsText(row);
    } catch (const Error& error) {
      // The stream downloads rows lazily.
      throw Error(ErrorKind::kTransient, error.diagnostics());
    }
  };
}

}  // namespace tailrace::snowflake
