#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/context.h"
#include "engine/reconcile/reconciler.h"
#include "engine/runtime/shared_status.h"
#include "model/plan/transfer_options.h"
#include "model/spi/connector_factory.h"

namespace tailrace {

struct SyncResult {
  int64_t rows_copied = 0;
  int64_t changes = 0;
  std::vector<std::string> suspended_tables;
  bool interrupted = false;
};

// Loads the tables and streams their changes, reconnecting as needed, until `context` is stopped
// or, with `once`, until the pipeline has caught up.
SyncResult Sync(const ConnectorFactory& connect, const SyncOptions& options, const Context& context,
                SharedStatus& shared_status);

// Returns what Sync() would do, with all errors that would prevent it. Has no side effects, and
// does not require the pipeline lock.
PipelinePlan DryRun(const ConnectorFactory& connect, const SyncOptions& options,
                    const Context& context);

}  // namespace tailrace
