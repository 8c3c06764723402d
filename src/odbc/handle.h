#pragma once

#include <sql.h>
#include <sqlext.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::odbc {

// A diagnostic record that an ODBC call left on its handle.
struct DiagnosticRecord {
  std::string state;
  int code = 0;  // The absolute value of the native error code.
  std::string message;

  [[nodiscard]] bool is_warning() const { return state.starts_with("01") || state == "00000"; }
};

using DiagnosticRecords = std::vector<DiagnosticRecord>;

// Owns an environment, connection or statement handle.
class Handle {
 public:
  Handle(SQLSMALLINT type, SQLHANDLE parent);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { SQLFreeHandle(type_, handle_); }

  [[nodiscard]] SQLHANDLE get() const { return handle_; }
  [[nodiscard]] DiagnosticRecords GetDiagnosticRecords() const;

 private:
  const SQLSMALLINT type_;
  SQLHANDLE handle_ = nullptr;
};

// A UTF-16 string for ODBC's wide-character functions.
class WideText {
 public:
  explicit WideText(std::string_view utf8);

  SQLWCHAR* data() { return reinterpret_cast<SQLWCHAR*>(bytes_.data()); }

 private:
  std::string bytes_;  // Null-terminated.
};

// ODBC passes an integer attribute in a pointer parameter.
inline SQLPOINTER AsAttribute(uintptr_t number) {
  return reinterpret_cast<SQLPOINTER>(number);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tailrace::odbc
