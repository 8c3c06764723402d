#pragma once

#include <map>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/replication/lsn.h"

namespace tailrace::postgres {

// `replication` must be a replication connection, here and below.
int QueryCurrentTimeline(Connection& replication);
// Returns the end of each timeline before `current`. Empty if the server has no history file.
std::map<int, Lsn> ReadTimelineEnds(Connection& replication, int current);

}  // namespace tailrace::postgres
