#pragma once

#include "sql/spi/dialect.h"

namespace tailrace::sqlite {

// A SQL function that fails while a deferred foreign key is violated. SQLite has no statement for
// that check.
inline constexpr const char* kCheckKeys = "_tailrace_check_keys";

// Appended to the neutral "+00", which SQLite's date functions cannot parse.
inline constexpr const char* kZoneMinutes = ":00";

const sql::Dialect& GetSqliteDialect();

}  // namespace tailrace::sqlite
