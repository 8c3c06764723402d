#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/replication/lsn.h"
#include "model/spi/source.h"

namespace tailrace::postgres {

struct ReadPlan {
  std::string slot;
  std::string publication;
  std::optional<int> timeline;  // The timeline on which `from` was validated.
  Lsn from = 0;
  Lsn until = UINT64_MAX;
  // If greater than `from`, the backlog up to this LSN is read with SlotPeekReader before streaming
  // starts.
  Lsn peek_until = 0;
  DatabaseIds target_database_ids;  // See ChangeLog::FilterEchoes().
};

// The reader opens a replication connection, and queries `sql_connection` only within Read().
std::unique_ptr<ChangeLogReader> OpenLogReader(Connection& sql_connection,
                                               std::span<const TableState> tables,
                                               const ReadPlan& plan, StreamAnomalies& anomalies);

}  // namespace tailrace::postgres
