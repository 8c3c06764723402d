#pragma once

#include "sql/spi/dialect.h"

namespace tailrace::postgres {

const sql::Dialect& GetPostgresDialect();

}  // namespace tailrace::postgres
