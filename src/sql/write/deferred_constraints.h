#pragma once

#include <span>
#include <vector>

#include "sql/spi/session.h"

namespace tailrace::sql {

// Runs `statements` so that the foreign keys of `tables` are checked only after the last. May leave
// statements queued in `statement_batch`.
void RunWithDeferredConstraints(const std::vector<Statement>& statements,
                                std::span<const TargetTable* const> tables, const Session& session,
                                StatementBatch& statement_batch);

}  // namespace tailrace::sql
