#pragma once

#include <functional>
#include <memory>

#include "model/spi/connector_module.h"
#include "warehouse/warehouse.h"

namespace tailrace::warehouse {

// What a command does about a commit whose remaining statements have not been executed.
enum class PendingCommit : uint8_t {
  kReport,           // Fails with an error, since the command must not write.
  kFinish,           // Executes them, and stops if the warehouse rejects one.
  kFinishOrSuspend,  // Executes them, and suspends the table of a rejected one.
};

std::unique_ptr<Target> OpenTarget(const WarehouseFactory& open, PendingCommit on_pending_commit,
                                   const StateStoreOptions& options, const Context& context);

// For `verify`. Each table is read by one query.
std::unique_ptr<Source> OpenSource(const WarehouseFactory& open, const Context& context);

template <WarehouseFactory (*MakeFactory)(const std::string& url)>
EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  const WarehouseFactory open = MakeFactory(request.text);
  PendingCommit action = PendingCommit::kFinish;
  if (request.may_suspend_tables) action = PendingCommit::kFinishOrSuspend;
  if (request.is_read_only) action = PendingCommit::kReport;
  return {std::bind_front(OpenSource, open), std::bind_front(OpenTarget, open, action)};
}

}  // namespace tailrace::warehouse
