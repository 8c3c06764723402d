#pragma once

#include "connectors/duckdb/database.h"
#include "sql/spi/bulk_load.h"

namespace tailrace::duckdb {

// Loads the rows as Arrow batches.
void LoadArrow(Database& database, const sql::BulkLoadRequest& load);

// Executes `statement`, with its parameters encoded as in a bulk load. Returns the row count.
int64_t ExecuteBound(Database& database, const sql::Statement& statement);

}  // namespace tailrace::duckdb
