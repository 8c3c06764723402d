#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "common/context.h"
#include "odbc/call_watchdog.h"
#include "odbc/errors.h"
#include "odbc/handle.h"
#include "odbc/parameters.h"
#include "odbc/url.h"
#include "sql/spi/statement_batch.h"

namespace tailrace::odbc {

// An ODBC connection. It is in autocommit mode except between Begin() and Commit() or Rollback().
class Connection {
 public:
  Connection(Url url, ConnectionRole role, const Context& context);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const Handle& handle() const { return handle_; }
  [[nodiscard]] bool in_transaction() const { return in_transaction_; }
  // Returns the file name of the driver.
  [[nodiscard]] std::string GetDriverName() const;

  // Integer values are returned as plain digits, whatever their SQL type.
  sql::TextRows Query(const std::string& sql);
  std::vector<std::string> QueryRow(const std::string& sql) { return Query(sql).at(0); }
  // Returns the first column of the first row, or an empty string if there is no row.
  std::string QueryScalar(const std::string& sql);
  // Returns the number of rows changed or selected. The count is valid only for a single row of
  // `parameters`.
  int64_t Execute(const std::string& sql, ParameterArray* parameters = nullptr);
  // Executes a CREATE TABLE, and ignores the error if the table already exists.
  void CreateIfAbsent(const std::string& sql);

  void Begin();
  void Commit();
  void Rollback();

  // Runs the blocking ODBC `call`, and throws if it fails. `call_handle` is a statement handle or
  // this connection's handle.
  SQLRETURN Call(const Handle& call_handle, const std::function<SQLRETURN()>& call,
                 const std::stop_token& stop_token = {});
  // Throws if `result`, of a non-blocking call on `call_handle`, is an error.
  void Check(const Handle& call_handle, SQLRETURN result);
  // Like Check(), but also throws if a diagnostic record is an error or reports an altered value.
  // Returns true if a value was truncated.
  bool CheckWithWarnings(const Handle& call_handle, SQLRETURN result);
  [[noreturn]] void ThrowError(const DiagnosticRecords& records);
  // Throws if a statement has failed in the open transaction: the server may have rolled back, and
  // would autocommit what follows.
  void ThrowIfTransactionFailed() const;

 private:
  void EndTransaction(SQLSMALLINT completion, const std::string& sql);

  const Url url_;
  const ConnectionRole role_;
  const Context context_;
  Handle environment_{SQL_HANDLE_ENV, nullptr};
  Handle handle_;
  CallWatchdog watchdog_;
  bool in_transaction_ = false;
  bool has_failed_ = false;  // A statement has failed in the open transaction.
  DiagnosticRecords last_records_;
};

}  // namespace tailrace::odbc
