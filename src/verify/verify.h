#pragma once

#include <vector>

#include "engine/runtime/shared_status.h"
#include "model/plan/transfer_options.h"
#include "model/spi/connector_factory.h"
#include "verify/table_diff.h"

namespace tailrace {

// Options specific to `verify`, in addition to TransferOptions.
struct VerifyOptions {
  bool repair = false;
  size_t max_reported_rows = 100;  // Per table and DiffKind.
};

// Compares each source table with its target table, and repairs the target if requested. The source
// must be quiescent unless the pipeline is running.
std::vector<TableDiff> Verify(const ConnectorFactory& connect, const TransferOptions& options,
                              const VerifyOptions& verify, const Context& context,
                              SharedStatus& shared_status);

}  // namespace tailrace
