#pragma once

#include <arrow/result.h>
#include <arrow/status.h>

#include "common/error.h"

// Converts a failed arrow::Status to an Error.
namespace tailrace::columnar {

inline void CheckStatus(const arrow::Status& status) {
  if (!status.ok()) throw Error(ErrorKind::kFatal, {.message = "Arrow: " + status.ToString()});
}

template <typename T>
T Unwrap(arrow::Result<T> result) {
  CheckStatus(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace tailrace::columnar
