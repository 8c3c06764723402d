#pragma once

#include <memory>
#include <string>

#include "connectors/postgres/connection.h"
#include "model/spi/source.h"

namespace tailrace::postgres {

// See Source::BeginReading().
std::unique_ptr<TableReader> BeginReading(const Url& url, const Context& context,
                                          std::span<const ScanRequest> scans, Isolation isolation);
// Returns a diagnostic if the server rejects the scan's condition.
Diagnostics ValidateCondition(Connection& connection, const ScanRequest& scan);

// Creates a slot and returns the snapshot at its consistent point. A temporary slot only
// establishes that position; it gets a unique name and does not outlive its connection.
enum class SlotPersistence : uint8_t { kPermanent, kTemporary };
std::unique_ptr<Snapshot> CreateSlotSnapshot(const Url& url, const Context& context,
                                             std::string slot, SlotPersistence persistence);

}  // namespace tailrace::postgres
