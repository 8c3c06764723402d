#pragma once

#include <optional>
#include <string>

#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/connection.h"

namespace tailrace::mysql {

// Queries about the server's binlog.

// See BinlogPosition::server.
std::string QueryServerId(Connection& connection);

// Returns SHOW BINARY LOG STATUS, or this server version's equivalent.
std::string GetLogStatusQuery(const Connection& connection);
// Returns the single row of GetLogStatusQuery().
std::vector<std::string> QueryBinlogStatus(Connection& connection);

// Fast, and sufficient for comparisons. Pass the result through CompletePosition() before storing
// it.
BinlogPosition QueryBinlogEnd(Connection& connection);
BinlogPosition CompletePosition(Connection& connection, BinlogPosition position);

// Returns the start of each binlog file, oldest first.
std::vector<BinlogCoordinates> ListBinlogFiles(Connection& connection);

// Returns MariaDB's next binlog file, if no transaction was committed between `coordinates` and
// that file's start.
std::optional<BinlogCoordinates> FindNextFileWithoutGap(Connection& connection,
                                                        const BinlogCoordinates& coordinates);

// Returns the position at which this server's binlog resumes from `stored`; it has no coordinates
// if resuming by GTIDs. Throws if there is a gap.
BinlogPosition ResolveResumePosition(Connection& connection, BinlogPosition stored);

// Reports a server that receives changes from other servers without writing them to its binlog.
Diagnostics CheckReplicatedChangesAreLogged(Connection& connection);

}  // namespace tailrace::mysql
