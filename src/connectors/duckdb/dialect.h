#pragma once

#include "sql/spi/dialect.h"

namespace tailrace::duckdb {

const sql::Dialect& GetDuckdbDialect();

}  // namespace tailrace::duckdb
