#pragma once

#include <cstdint>

#include "common/error.h"
#include "odbc/handle.h"
#include "odbc/url.h"

namespace tailrace::odbc {

enum class ConnectionRole : uint8_t { kSource, kTarget };

const char* ToString(ConnectionRole role);

// Classifies the diagnostic records of a failed call. `is_dead` is true if the driver reports a
// lost connection.
Error ToError(const DiagnosticRecords& records, const Url& url, ConnectionRole role, bool is_dead);
Error ToConnectError(const DiagnosticRecords& records, const Url& url, ConnectionRole role);

bool IsTableExistsError(const DiagnosticRecords& records, const ErrorCodeMap& errors);

}  // namespace tailrace::odbc
