#pragma once

#include "sql/spi/dialect.h"

namespace tailrace::mysql {

// MysqlSession releases this lock when the transaction ends.
inline constexpr const char* kLockState = "DO GET_LOCK('tailrace/state', 2000000)";
inline constexpr const char* kUnlockState = "DO RELEASE_LOCK('tailrace/state')";

const sql::Dialect& GetDialect(bool mariadb);

}  // namespace tailrace::mysql
