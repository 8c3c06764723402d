#pragma once

#include "copy/options.h"
#include "copy/result.h"
#include "engine/reconcile/reconciler.h"
#include "engine/runtime/shared_status.h"
#include "model/plan/transfer_options.h"
#include "model/spi/connector_factory.h"

namespace tailrace {

// Copies the tables once. Throws if planning fails; any later failure is reported in the result.
CopyResult Copy(const ConnectorFactory& connect, const TransferOptions& options,
                const CopyOptions& copy, const Context& context, SharedStatus& shared_status);

// Returns the plan that Copy() would execute, with all validation errors. Modifies nothing.
PipelinePlan DryRunCopy(const ConnectorFactory& connect, const TransferOptions& options,
                        const CopyOptions& copy, const Context& context);

}  // namespace tailrace
