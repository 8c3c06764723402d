#pragma once

#include <span>

#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/connection.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// Starts a read-only snapshot transaction on `connection`, sets the savepoint `unlocked`, and
// returns the binlog position that the snapshot corresponds to for the transactional `tables`.
//
// MariaDB reports that position. For MySQL it is derived without blocking the application:
//
// 1. A transaction is written to the binlog before the storage engine commits it. The server counts
//    those that are in between, which gives a position up to which the snapshot has everything.
// 2. Transactions commit in binlog order. So that position is exact if no later transaction has
//    written to `tables`, or if the snapshot's rows prove that it lacks the first that has.
// 3. Otherwise a new snapshot is taken. After repeated failures, as with a table without a key that
//    is written continuously, the tables concerned are locked for the moment of the snapshot.
//
// Throws a transient Error after a bounded number of attempts.
BinlogPosition BeginSnapshot(Connection& connection, std::span<const SchemaPtr> tables);

}  // namespace tailrace::mysql
