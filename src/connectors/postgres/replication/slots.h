#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/replication/lsn.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::postgres {

// A pipeline's slot and publication are both named with this prefix and the pipeline's id.
inline constexpr const char* kSlotPrefix = "_tailrace_";

struct Slot {
  std::string name;
  std::string database;
  bool in_this_database = false;
  bool active = false;
  bool lost = false;
  Lsn restart_lsn = 0;          // The source retains WAL from here.
  Lsn confirmed_flush_lsn = 0;  // Earlier transactions are not sent again.
  Lsn wal_end = 0;

  [[nodiscard]] int64_t retained_bytes() const {
    return lost || restart_lsn > wal_end ? 0 : static_cast<int64_t>(wal_end - restart_lsn);
  }
};

// Returns tailrace's slots in every database of the server.
std::vector<Slot> ListSlots(Connection& connection);
std::optional<Slot> FindSlot(Connection& connection, const std::string& name);

// Both functions ignore an object that does not exist.
void DropSlot(Connection& connection, const std::string& name);
void DropSlotAndPublication(Connection& connection, const std::string& name);

// A slot retains WAL, and every reader decodes it again, from the last running-transactions record
// that the slot has passed. The server writes that record only every 15 seconds. This forces one if
// the slot has a large backlog.
void RequestRestartPoint(Connection& connection, const std::string& name);

// From version 18, decoding only warns about a missing publication, and skips its changes.
void ThrowIfPublicationWasSkipped(const Connection& connection);

// Returns a diagnostic if the server would make its commits wait for this client's
// acknowledgements.
Diagnostics CheckSynchronousStandbys(Connection& connection);

// Runs DDL in one transaction with a short lock timeout, so that it does not block other sessions.
// Throws a transient Error on timeout.
void RunDdl(Connection& connection, const std::vector<std::string>& statements);
// Like RunDdl(), but returns false on a lock timeout.
bool TryDdl(Connection& connection, const std::vector<std::string>& statements);

}  // namespace tailrace::postgres
