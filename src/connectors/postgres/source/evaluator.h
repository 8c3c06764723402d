#pragma once

#include <memory>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/source/visibility.h"
#include "model/spi/source.h"

namespace tailrace::postgres {

// Returns an evaluator that opens its own connection to the database of `source` when it is first
// used. Both arguments must outlive it.
std::unique_ptr<ExpressionEvaluator> CreateEvaluator(const Connection& source,
                                                     const RecentTransactions& transactions);

}  // namespace tailrace::postgres
