#include "connectors/postgres/replication/timelines.h"

#include <fmt/format.h>

#include <sstream>
#include <string>

namespace tailrace::postgres {

int QueryCurrentTimeline(Connection& replication) {
  return replication.Query("IDENTIFY_SYSTEM")[0].GetNumber<int>("timeline");
}

std::map<int, Lsn> ReadTimelineEnds(Connection& replication, int current) {
  if (current == 1) return {};
  std::string history;
  try {
    history = replication.Query(fmt::format("TIMELINE_HISTORY {}", current))[0].GetText("content");
  } catch (const ServerError& error) {
    if (error.sqlstate() != "58P01") throw;  // The history file is missing.
  }
  std::map<int, Lsn> ends;
  for (const std::string& line : Split(history, '\n')) {
    int parent = 0;
    std::string end;
    if (std::istringstream(line) >> parent >> end) ends[parent] = ParseLsn(end);
  }
  return ends;
}

}  // namespace tailrace::postgres
