#pragma once

#include "connectors/postgres/connection.h"
#include "sql/spi/bulk_load.h"

namespace tailrace::postgres {

// Loads the rows with COPY: in binary if every column is of a common type, else as text.
void CopyIn(Connection& connection, const sql::BulkLoadRequest& load);

}  // namespace tailrace::postgres
