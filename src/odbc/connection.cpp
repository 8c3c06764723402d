#include "odbc/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "odbc/cursor.h"
#include "odbc/drivers.h"

namespace tailrace::odbc {
namespace {

constexpr uintptr_t kLoginTimeoutSeconds = 30;

SQLHANDLE SelectOdbcVersion3(const Handle& environment) {
  SQLSetEnvAttr(environment.get(), SQL_ATTR_ODBC_VERSION, AsAttribute(SQL_OV_ODBC3), 0);
  return environment.get();
}

bool IsDriverLoadError(const DiagnosticRecord& record) {
  return record.state.starts_with("IM00") ? record.state != "IM006"
                                          : record.message.contains("Can't open lib");
}

}  // namespace

Connection::Connection(Url url, ConnectionRole role, const Context& context)
    : url_(std::move(url)),
      role_(role),
      context_(context),
      handle_(SQL_HANDLE_DBC, SelectOdbcVersion3(environment_)),
      watchdog_(context, fmt::format("the {} {}", ToString(role), url_.ToDisplayString())) {
  const std::string driver = FindDriver(url_, environment_);
  WideText connection_string(url_.BuildConnectionString(driver));
  SQLSetConnectAttr(handle_.get(), SQL_ATTR_LOGIN_TIMEOUT, AsAttribute(kLoginTimeoutSeconds), 0);
  if (!SQL_SUCCEEDED(watchdog_.RunCall(nullptr, {}, [&] {
        return SQLDriverConnectW(handle_.get(), nullptr, connection_string.data(), SQL_NTS, nullptr,
                                 0, nullptr, SQL_DRIVER_NOPROMPT);
      }))) {
    const DiagnosticRecords records = handle_.GetDiagnosticRecords();
    if (std::ranges::none_of(records, IsDriverLoadError))
      throw ToConnectError(records, url_, role_);
    throw MakeMissingDriverError(
        url_, environment_,
        fmt::format("'{}' or one of its dependencies cannot be loaded", driver));
  }
  try {
    for (const std::string& sql : url_.vendor->settings) Execute(sql);
  } catch (const Error&) {
    SQLDisconnect(handle_.get());
    throw;
  }
}

// Rolls back explicitly, since some drivers commit on disconnect.
Connection::~Connection() {
  if (in_transaction_) SQLEndTran(SQL_HANDLE_DBC, handle_.get(), SQL_ROLLBACK);
  SQLDisconnect(handle_.get());
}

std::string Connection::GetDriverName() const {
  std::array<char, 256> name{};
  SQLGetInfo(handle_.get(), SQL_DRIVER_NAME, name.data(), name.size() - 1, nullptr);
  return name.data();
}

sql::TextRows Connection::Query(const std::string& sql) {
  Cursor cursor(*this, sql);
  sql::TextRows rows = cursor.ReadAll();
  cursor.Finish();
  return rows;
}

std::string Connection::QueryScalar(const std::string& sql) {
  const sql::TextRows rows = Query(sql);
  return rows.empty() ? "" : rows[0][0];
}

int64_t Connection::Execute(const std::string& sql, ParameterArray* parameters) {
  return Cursor(*this, sql, parameters).Finish();
}

void Connection::CreateIfAbsent(const std::string& sql) {
  last_records_.clear();
  try {
    Execute(sql);
  } catch (const Error&) {
    if (!IsTableExistsError(last_records_, url_.vendor->errors)) throw;
    has_failed_ = false;
  }
}

void Connection::Begin() {
  if (url_.vendor->begin.empty()) {
    Check(handle_, SQLSetConnectAttr(handle_.get(), SQL_ATTR_AUTOCOMMIT,
                                     AsAttribute(SQL_AUTOCOMMIT_OFF), SQL_IS_UINTEGER));
  } else {
    Execute(url_.vendor->begin);
  }
  in_transaction_ = true;
}

void Connection::Commit() {
  ThrowIfTransactionFailed();
  EndTransaction(SQL_COMMIT, url_.vendor->commit);
}

void Connection::Rollback() {
  has_failed_ = false;
  if (in_transaction_) EndTransaction(SQL_ROLLBACK, url_.vendor->rollback);
}

void Connection::EndTransaction(SQLSMALLINT completion, const std::string& sql) {
  if (sql.empty()) {
    Call(handle_, [&] { return SQLEndTran(SQL_HANDLE_DBC, handle_.get(), completion); });
    Check(handle_, SQLSetConnectAttr(handle_.get(), SQL_ATTR_AUTOCOMMIT,
                                     AsAttribute(SQL_AUTOCOMMIT_ON), SQL_IS_UINTEGER));
  } else {
    Execute(sql);
  }
  in_transaction_ = false;
}

SQLRETURN Connection::Call(const Handle& call_handle, const std::function<SQLRETURN()>& call,
                           const std::stop_token& stop_token) {
  // has_failed_ stays set if the call is cancelled, which throws.
  const bool had_failed = std::exchange(has_failed_, in_transaction_);
  const SQLRETURN result =
      watchdog_.RunCall(&call_handle == &handle_ ? nullptr : call_handle.get(), stop_token, call);
  has_failed_ = had_failed;
  if (CheckWithWarnings(call_handle, result)) ThrowError(call_handle.GetDiagnosticRecords());
  return result;
}

bool Connection::CheckWithWarnings(const Handle& call_handle, SQLRETURN result) {
  Check(call_handle, result);
  if (result != SQL_SUCCESS_WITH_INFO) return false;
  const DiagnosticRecords records = call_handle.GetDiagnosticRecords();
  const auto is_harmless = [&](const DiagnosticRecord& record) {
    return (record.is_warning() || record.state.starts_with("02")) &&
           !std::ranges::contains(url_.vendor->errors.lossy_warnings, record.code);
  };
  if (!std::ranges::all_of(records, is_harmless)) ThrowError(records);
  return std::ranges::contains(records, "01004", &DiagnosticRecord::state);
}

void Connection::Check(const Handle& call_handle, SQLRETURN result) {
  if (!SQL_SUCCEEDED(result) && result != SQL_NO_DATA)
    ThrowError(call_handle.GetDiagnosticRecords());
}

void Connection::ThrowError(const DiagnosticRecords& records) {
  last_records_ = records;
  has_failed_ = in_transaction_;
  SQLUINTEGER dead = SQL_CD_FALSE;
  SQLGetConnectAttr(handle_.get(), SQL_ATTR_CONNECTION_DEAD, &dead, SQL_IS_UINTEGER, nullptr);
  throw ToError(records, url_, role_, dead == SQL_CD_TRUE);
}

void Connection::ThrowIfTransactionFailed() const {
  if (has_failed_)
    throw Error(ErrorKind::kTransient,
                {.message = "an earlier error aborted the target's transaction"});
}

}  // namespace tailrace::odbc
