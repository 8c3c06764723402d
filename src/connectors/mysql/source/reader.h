#pragma once

#include <memory>
#include <span>

#include "connectors/mysql/catalog.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// Readers and snapshots open their own connections to the server.

std::unique_ptr<TableReader> BeginReading(const Connection& connection,
                                          std::span<const ScanRequest> scans, Isolation isolation);

// A snapshot's position holds for the transactional `tables`. Each of the others gets a position of
// its own when it is read.
SnapshotFactory MakeSnapshotFactory(const Url& url, const Catalog& catalog,
                                    std::span<const SchemaPtr> tables);

// Reports a table without transactions that is too large to be read under a brief lock.
Diagnostics CheckBlockingRead(const Relation& relation, const Context& context);

Diagnostics ValidateCondition(Connection& connection, const ScanRequest& scan);

}  // namespace tailrace::mysql
