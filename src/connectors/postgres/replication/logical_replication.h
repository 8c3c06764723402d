#pragma once

#include <memory>

#include "connectors/postgres/source/catalog.h"
#include "model/spi/source.h"

namespace tailrace::postgres {

std::string GetPublicationName(const Subscription& subscription);

// Manages a pipeline's slot and publication. `connection` and `catalog` must outlive the result.
std::unique_ptr<ChangeLog> OpenLogicalReplicationLog(Connection& connection, const Catalog& catalog,
                                                     const Subscription& subscription);

}  // namespace tailrace::postgres
