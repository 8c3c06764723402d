#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "odbc/connection.h"

namespace tailrace::odbc {

// An executed statement and its results. A connection supports one open cursor at a time.
class Cursor {
 public:
  // `connection` and `parameters` must outlive this object.
  Cursor(Connection& connection, const std::string& sql, ParameterArray* parameters = nullptr,
         std::stop_token stop_token = {});

  // Fetches the next row. Returns false at the end of the result set.
  bool Next();
  // Appends the value of the zero-based `column` to `out`, with text as UTF-8. Returns false for
  // NULL. Each column can be read once, in ascending order.
  bool Read(size_t column, BufferType buffer_type, std::string& out);
  sql::TextRows ReadAll();

  // Consumes the remaining results, which may contain errors. Returns the number of rows that the
  // last statement changed or selected; the counts of its triggers precede that result.
  int64_t Finish();

 private:
  SQLRETURN Call(const auto& call) { return connection_.Call(handle_, call, stop_token_); }
  size_t CountColumns();
  bool IsNumericColumn(size_t column);
  bool ReadInChunks(size_t column, bool wide, std::string& out);

  Connection& connection_;
  const ParameterArray* parameters_;
  const std::stop_token stop_token_;
  Handle handle_;
  bool changed_nothing_ = false;
  std::string wide_buffer_;
};

}  // namespace tailrace::odbc
