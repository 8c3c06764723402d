#include "common/error.h"

#include <array>
#include <utility>

namespace tailrace {
namespace {

ErrorCode GetDefaultCode(ErrorKind kind) {
  using enum ErrorCode;
  // Indexed by ErrorKind.
  constexpr std::array kCodes{kUsage,          kConnectionLost, kRowRejected, kTableFailed,
                              kPipelineLocked, kFailed,         kInterrupted};
  return kCodes.at(static_cast<size_t>(kind));
}

}  // namespace

std::string Diagnostic::ToString() const {
  std::string text = location.table;
  const auto add = [&text](const char* label, const std::string& name) {
    if (!name.empty()) text += (text.empty() ? "" : ", ") + (label + name);
  };
  add("row ", location.key);
  add("column ", location.column);
  text += (text.empty() ? "" : ": ") + message;
  return hint.empty() ? text : text + "\n  fix: " + hint;
}

std::string Diagnostic::FormatReason() const {
  return Diagnostic{message, {.key = location.key, .column = location.column}}.ToString();
}

Error::Error(ErrorKind kind, Diagnostic diagnostic)
    : Error(kind, Diagnostics{std::move(diagnostic)}) {}

Error::Error(ErrorKind kind, Diagnostics diagnostics)
    : kind_(kind), diagnostics_(std::move(diagnostics)) {
  for (Diagnostic& diagnostic : diagnostics_) {
    // kRowRejected also follows the kind: a row error rethrown as another kind cannot be skipped.
    if (diagnostic.code == ErrorCode::kFailed || diagnostic.code == ErrorCode::kRowRejected)
      diagnostic.code = GetDefaultCode(kind);
    text_ += (text_.empty() ? "" : "\n") + diagnostic.ToString();
  }
}

Error Error::WithLocation(const ErrorLocation& location) const {
  Diagnostics located = diagnostics_;
  for (Diagnostic& diagnostic : located) {
    if (diagnostic.location.table.empty()) diagnostic.location.table = location.table;
    if (diagnostic.location.key.empty()) diagnostic.location.key = location.key;
    if (diagnostic.location.column.empty()) diagnostic.location.column = location.column;
  }
  return {kind_, std::move(located)};
}

void ThrowIfAnyError(Diagnostics diagnostics) {
  if (!diagnostics.empty()) throw Error(ErrorKind::kFatal, std::move(diagnostics));
}

void Append(Diagnostics& to, const Diagnostics& added) { to.append_range(added); }

}  // namespace tailrace
