#include "odbc/cursor.h"

#include "common/bytes.h"
#include "model/types/decimal.h"
#include "odbc/charsets.h"
#include "odbc/values.h"

namespace tailrace::odbc {

Cursor::Cursor(Connection& connection, const std::string& sql, ParameterArray* parameters,
               std::stop_token stop_token)
    : connection_(connection),
      parameters_(parameters),
      stop_token_(std::move(stop_token)),
      handle_(SQL_HANDLE_STMT, connection.handle().get()) {
  connection.ThrowIfTransactionFailed();
  SQLHSTMT statement = handle_.get();
  // Otherwise the driver rewrites any text that looks like an ODBC escape sequence.
  SQLSetStmtAttr(statement, SQL_ATTR_NOSCAN, AsAttribute(SQL_NOSCAN_ON), 0);
  WideText text(sql);
  // Unless the statement is prepared, FreeTDS inlines the values of a parameter array into the SQL.
  const bool prepares = parameters != nullptr && parameters->rows() > 1;
  if (prepares)
    connection.Call(handle_, [&] { return SQLPrepareW(statement, text.data(), SQL_NTS); });
  if (parameters != nullptr) connection.Check(handle_, parameters->BindTo(statement));
  const SQLRETURN result = Call([&] {
    return prepares ? SQLExecute(statement) : SQLExecDirectW(statement, text.data(), SQL_NTS);
  });
  changed_nothing_ = result == SQL_NO_DATA;
  if (parameters != nullptr && !parameters->AllSucceeded())
    connection.ThrowError(handle_.GetDiagnosticRecords());
}

bool Cursor::Next() {
  return Call([&] { return SQLFetch(handle_.get()); }) != SQL_NO_DATA;
}

bool Cursor::Read(size_t column, BufferType buffer_type, std::string& out) {
  if (buffer_type == BufferType::kBytes) return ReadInChunks(column, /*wide=*/false, out);
  if (buffer_type == BufferType::kDouble) {
    double value = 0;
    SQLLEN length = 0;
    connection_.CheckWithWarnings(handle_, SQLGetData(handle_.get(), column + 1, SQL_C_DOUBLE,
                                                      &value, sizeof value, &length));
    AppendNative(out, value);
    return length != SQL_NULL_DATA;
  }
  wide_buffer_.clear();
  if (!ReadInChunks(column, /*wide=*/true, wide_buffer_)) return false;
  if (AppendNarrow(out, wide_buffer_)) return true;
  throw Error(
      ErrorKind::kTable,
      {.message = "a text value contains half of a surrogate pair, which is not valid Unicode",
       .hint = "correct the value at the source, or exclude the column"});
}

bool Cursor::ReadInChunks(size_t column, bool wide, std::string& out) {
  constexpr char kUnwritten = '\xFF';
  const size_t terminator = wide ? sizeof(SQLWCHAR) : 0;
  for (size_t capacity = 256;;) {
    const size_t start = out.size();
    out.resize(start + capacity + terminator, kUnwritten);
    SQLLEN remaining = 0;
    const SQLRETURN result =
        SQLGetData(handle_.get(), column + 1, wide ? SQL_C_WCHAR : SQL_C_BINARY, &out[start],
                   static_cast<SQLLEN>(capacity + terminator), &remaining);
    const bool is_truncated = connection_.CheckWithWarnings(handle_, result);
    if (result == SQL_NO_DATA || remaining == SQL_NULL_DATA) {
      out.resize(start);
      return remaining != SQL_NULL_DATA;
    }
    if (remaining != SQL_NO_TOTAL && std::cmp_less_equal(remaining, capacity)) {
      if (is_truncated) connection_.ThrowError(handle_.GetDiagnosticRecords());
      out.resize(start + remaining);
      return true;
    }
    // A driver may leave the last code unit unwritten rather than split a surrogate pair.
    if (wide && out.back() == kUnwritten) capacity -= terminator;
    out.resize(start + capacity);
    capacity = remaining == SQL_NO_TOTAL ? 2 * capacity : remaining - capacity;
  }
}

sql::TextRows Cursor::ReadAll() {
  std::vector<bool> is_numeric(CountColumns());
  for (size_t column = 0; column < is_numeric.size(); ++column)
    is_numeric[column] = IsNumericColumn(column);
  sql::TextRows rows;
  while (!is_numeric.empty() && Next()) {
    std::vector<std::string>& row = rows.emplace_back(is_numeric.size());
    for (size_t column = 0; column < row.size(); ++column) {
      if (!Read(column, BufferType::kWide, row[column]) || !is_numeric[column]) continue;
      const std::string plain = NormalizeNumber(row[column]);
      const auto parts = SplitDecimal(plain);
      row[column] =
          parts && parts->Normalize().fraction.empty() ? plain.substr(0, plain.find('.')) : plain;
    }
  }
  return rows;
}

int64_t Cursor::Finish() {
  int64_t rows = 0;
  do {
    if (std::exchange(changed_nothing_, false)) continue;
    if (CountColumns() > 0) {
      for (rows = 0; Next();) ++rows;
      continue;
    }
    SQLLEN changed = -1;
    connection_.Check(handle_, SQLRowCount(handle_.get(), &changed));
    if (changed >= 0) rows = changed;
  } while (Call([&] { return SQLMoreResults(handle_.get()); }) != SQL_NO_DATA);
  if (parameters_ != nullptr && !parameters_->AllProcessed())
    connection_.ThrowError(handle_.GetDiagnosticRecords());
  return rows;
}

size_t Cursor::CountColumns() {
  SQLSMALLINT count = 0;
  connection_.Check(handle_, SQLNumResultCols(handle_.get(), &count));
  return count;
}

bool Cursor::IsNumericColumn(size_t column) {
  SQLLEN type = 0;
  connection_.Check(handle_, SQLColAttributeW(handle_.get(), column + 1, SQL_DESC_CONCISE_TYPE,
                                              nullptr, 0, nullptr, &type));
  const auto code = static_cast<SQLSMALLINT>(type);
  return code == SQL_DECIMAL || code == SQL_NUMERIC || code == SQL_FLOAT || code == SQL_DOUBLE;
}

}  // namespace tailrace::odbc
