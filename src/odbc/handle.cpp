#include "odbc/handle.h"

#include <absl/strings/ascii.h>

#include <array>

#include "common/error.h"
#include "odbc/charsets.h"

namespace tailrace::odbc {
namespace {

std::string WideToUtf8(const SQLWCHAR* text) {
  size_t length = 0;
  while (text[length] != 0) ++length;
  std::string utf8;
  AppendNarrow(utf8, {reinterpret_cast<const char*>(text), length * sizeof(SQLWCHAR)});
  return utf8;
}

}  // namespace

Handle::Handle(SQLSMALLINT type, SQLHANDLE parent) : type_(type) {
  if (!SQL_SUCCEEDED(SQLAllocHandle(type, parent, &handle_)))
    throw Error(ErrorKind::kTransient, {.message = "the ODBC driver cannot allocate a handle"});
}

DiagnosticRecords Handle::GetDiagnosticRecords() const {
  constexpr SQLSMALLINT kMaxRecords = 50;
  DiagnosticRecords records;
  for (SQLSMALLINT record = 1; record <= kMaxRecords; ++record) {
    std::array<SQLWCHAR, SQL_SQLSTATE_SIZE + 1> state{};
    std::array<SQLWCHAR, 1024> message{};
    SQLINTEGER code = 0;
    SQLSMALLINT length = 0;
    if (!SQL_SUCCEEDED(SQLGetDiagRecW(type_, handle_, record, state.data(), &code, message.data(),
                                      message.size() - 1, &length)))
      break;
    std::string text = WideToUtf8(message.data());
    absl::RemoveExtraAsciiWhitespace(&text);
    records.push_back({WideToUtf8(state.data()), std::abs(code), std::move(text)});
  }
  return records;
}

WideText::WideText(std::string_view utf8) {
  if (utf8.contains('\0') || !AppendWide(bytes_, utf8)) {
    throw Error(ErrorKind::kFatal,
                {.message = "a name, a condition or a URL is not valid UTF-8 or contains NUL",
                 .hint = "correct the text, or exclude that table"});
  }
  // Pads beyond the small-string buffer, so that the data is on the heap and aligned.
  bytes_.append(sizeof(std::string), '\0');
}

}  // namespace tailrace::odbc
