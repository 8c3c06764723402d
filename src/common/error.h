#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "common/error_code.h"

namespace tailrace {

// Determines how the engine handles an Error. Only a command's outermost loop restarts after one.
enum class ErrorKind : uint8_t {
  kUsage,      // Invalid command line.
  kTransient,  // Reconnecting may help. The outcome of an in-flight commit is unknown.
  kRow,        // Caused by the values of a row.
  kTable,      // One table cannot be replicated or written.
  kFenced,     // Another process owns the pipeline.
  kFatal,
  kStopped,  // A stop was requested while waiting.
};

struct ErrorLocation {
  std::string table;
  std::string key;
  std::string column;
};

struct Diagnostic {
  std::string message;
  ErrorLocation location;
  std::string hint;
  // For a row error: the cause is a conflict between rows, such as a duplicate key or a missing
  // parent row.
  bool conflict = false;
  // Error's constructor replaces kFailed with the code of its ErrorKind.
  ErrorCode code = ErrorCode::kFailed;

  // Returns "orders, row id=7, column note: message", followed by the hint on its own line.
  [[nodiscard]] std::string ToString() const;
  // Like ToString(), but omits the table and the hint. Used as a table's suspension reason.
  [[nodiscard]] std::string FormatReason() const;
};

using Diagnostics = std::vector<Diagnostic>;

class Error : public std::exception {
 public:
  Error(ErrorKind kind, Diagnostic diagnostic);
  Error(ErrorKind kind, Diagnostics diagnostics);

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  [[nodiscard]] const Diagnostics& diagnostics() const { return diagnostics_; }
  [[nodiscard]] bool conflict() const { return !diagnostics_.empty() && diagnostics_[0].conflict; }
  // Returns whether the error affects only one table or its rows, so that other tables can
  // continue.
  [[nodiscard]] bool is_table_scoped() const {
    return kind_ == ErrorKind::kRow || kind_ == ErrorKind::kTable;
  }
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

  // Returns a copy of this error whose empty location fields are filled from `location`.
  [[nodiscard]] Error WithLocation(const ErrorLocation& location) const;

 private:
  ErrorKind kind_;
  Diagnostics diagnostics_;
  std::string text_;
};

inline Error MakeInterruptedError() {
  return {ErrorKind::kStopped, Diagnostic{.message = "interrupted"}};
}

// Calls `operation` and rethrows a row error as a table error. For operations whose failure cannot
// be caused by the rows being written.
template <typename Work>
void PromoteRowErrorsToTable(const Work& operation) {
  try {
    operation();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    throw Error(ErrorKind::kTable, error.diagnostics());
  }
}

// Throws one fatal Error with all of `diagnostics`, unless there are none.
void ThrowIfAnyError(Diagnostics diagnostics);

void Append(Diagnostics& to, const Diagnostics& added);

}  // namespace tailrace
