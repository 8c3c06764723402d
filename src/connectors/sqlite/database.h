#pragma once

#include <sqlite3.h>

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "common/context.h"
#include "sql/spi/session.h"

namespace tailrace::sqlite {

using PreparedStatement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

// One connection. It waits for other processes' locks, logs long waits, and aborts on a stop
// request.
class Database {
 public:
  // With read access, a `file` that does not exist is opened as an empty database.
  Database(std::filesystem::path file, sql::AccessMode access, Context context);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }
  [[nodiscard]] bool in_memory() const { return in_memory_; }

  // Until the next call, a stop request on `stop_token` also interrupts statements.
  void SetStopToken(std::stop_token stop_token) { stop_token_ = std::move(stop_token); }

  PreparedStatement Prepare(const std::string& sql);
  // Returns true if there is another row. Resets `statement` after the last row and after a
  // failure.
  bool Step(sqlite3_stmt* statement);
  // Returns the number of rows selected or changed.
  int64_t Run(sqlite3_stmt* statement);
  int64_t Execute(const std::string& sql) { return Run(Prepare(sql).get()); }
  sql::TextRows Query(const std::string& sql);
  bool HasRows(const std::string& sql) { return !Query(sql).empty(); }

  // Throws unless the code is SQLITE_OK.
  void Check(int code) const;

 private:
  [[nodiscard]] bool IsStopRequested() const {
    return context_.stop.stop_requested() || stop_token_.stop_requested();
  }
  bool HandleBusy(int attempts);

  const std::filesystem::path file_;
  const Context context_;
  const bool in_memory_;
  std::stop_token stop_token_;
  SlowWaitTimer wait_timer_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> handle_{nullptr, sqlite3_close_v2};
};

// Returns the bytes of a blob, or the text form of any other `value`.
std::string_view GetValueBytes(sqlite3_value* value);

}  // namespace tailrace::sqlite
