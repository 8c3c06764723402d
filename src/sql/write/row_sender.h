#pragma once

#include <cstddef>

#include "model/plan/table_plan.h"
#include "model/spi/target_capabilities.h"
#include "sql/spi/dialect.h"

namespace tailrace::sql {

// Inserts rows into a table with any SendMode.
struct RowSender {
  StatementBatch& statement_batch;
  const Dialect& dialect;
  const Capabilities& capabilities;

  // `batch_size` is the maximum rows per request, or 0 for the mode's own limit. Flushes before
  // returning.
  void Send(const BulkLoadRequest& load, SendMode mode, size_t batch_size) const;
};

// Returns the number of statements per round trip.
size_t GetStatementsPerRoundTrip(SendMode mode, size_t batch_size);

}  // namespace tailrace::sql
