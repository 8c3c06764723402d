#pragma once

#include <string_view>

#include "common/error.h"
#include "connectors/mysql/url.h"

namespace tailrace::mysql {

// The error codes that callers distinguish.
inline constexpr unsigned kNoSuchThread = 1094;
inline constexpr unsigned kNoSuchTable = 1146;
inline constexpr unsigned kLockWaitTimeout = 1205;
inline constexpr unsigned kDeadlock = 1213;
inline constexpr unsigned kCannotReadLog = 1236;
inline constexpr unsigned kTlsFailure = 2026;

class ServerError : public Error {
 public:
  ServerError(ErrorKind kind, Diagnostic diagnostic, unsigned code)
      : Error(kind, std::move(diagnostic)), code_(code) {}

  [[nodiscard]] unsigned code() const { return code_; }

 private:
  unsigned code_;
};

// Whether `code` reports a missing privilege.
bool IsAccessDenied(unsigned code);

// `side` is "source" or "target".
ServerError MakeServerError(unsigned code, std::string_view message, std::string_view side);
// Returns the row-level Error for a warning from the target.
Error MakeWarningError(unsigned code, std::string_view message);
Error MakeConnectError(unsigned code, std::string_view message, const Url& url,
                       std::string_view side);

// Runs `operation` and returns its ServerError, if any. Transient errors are rethrown.
template <typename Work>
std::optional<ServerError> CatchServerError(const Work& operation) {
  try {
    operation();
    return std::nullopt;
  } catch (const ServerError& error) {
    if (error.kind() == ErrorKind::kTransient) throw;
    return error;
  }
}

}  // namespace tailrace::mysql
