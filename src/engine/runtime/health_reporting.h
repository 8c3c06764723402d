#pragma once

#include <string>
#include <thread>

#include "engine/runtime/shared_status.h"
#include "model/spi/connector_factory.h"

// Makes the lag and the failure of a pipeline's process visible to `tailrace status`.
namespace tailrace {

// Until it is destroyed, the returned thread holds AdvisoryLockKind::kLagging whenever
// `shared_status` shows lag. A blocked pipeline cannot store a checkpoint, and would otherwise look
// idle. `shared_status` must outlive the thread.
std::jthread StartLagReporter(const ConnectorFactory& connect, const SharedStatus& shared_status,
                              const Context& context);

// Stores `message` as PipelineDefinition::last_error of pipeline `name`, if that exists and the
// target accepts it within a few seconds.
void StoreLastError(const ConnectorFactory& connect, const std::string& name,
                    const std::string& message, const SharedStatus& shared_status,
                    const Context& context);

}  // namespace tailrace
