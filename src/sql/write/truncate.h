#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/state/write_stats.h"
#include "sql/spi/session.h"

namespace tailrace::sql {

// A table that must be emptied before it is loaded.
struct TruncateRequest {
  TargetTable table;
  std::string source_id;
  std::string name;  // The source table's name, for messages.
};

// Deletes all rows of the requested tables and counts them in `stats`, by source ID. Throws a table
// Error if a foreign key blocks the delete or would act on the rows of another table.
void ClearTables(std::vector<TruncateRequest> requests, const Session& session,
                 StatementBatch& statement_batch, std::map<std::string, WriteStats>& stats);

}  // namespace tailrace::sql
