#pragma once

#include <libpq-fe.h>

#include <string>
#include <string_view>

#include "common/error.h"
#include "connectors/postgres/url.h"

namespace tailrace::postgres {

inline constexpr const char* kForeignKeyAdvice =
    "select the referenced row too or add it to the target, or exclude the rows that reference it";

// An error as the server reported it.
class ServerError : public Error {
 public:
  ServerError(ErrorKind kind, Diagnostic problem, std::string sqlstate, std::string context)
      : Error(kind, std::move(problem)),
        sqlstate_(std::move(sqlstate)),
        context_(std::move(context)) {}

  [[nodiscard]] const std::string& sqlstate() const { return sqlstate_; }
  [[nodiscard]] const std::string& context() const { return context_; }

 private:
  std::string sqlstate_;
  std::string context_;
};

// `side` is "source" or "target"; only the target's errors can be row-level errors.
ServerError MakeServerError(const PGresult* result, std::string_view side);
Error MakeConnectionLostError(const PGconn* connection, std::string_view side);
Error MakeConnectError(const PGconn* connection, const Url& url, std::string_view side);

}  // namespace tailrace::postgres
