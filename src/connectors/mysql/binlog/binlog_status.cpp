#include "connectors/mysql/binlog/binlog_status.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/strings.h"
#include "connectors/mysql/binlog/events.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

// Starts a binlog dump at `from`, and returns the creation time of the file that contains it.
uint32_t ProbeBinlogFile(const Connection& connection, const BinlogPosition& from) {
  EventStream stream(connection.Clone(), from);
  while (stream.Next(/*in_transaction=*/false).type != EventType::kFormat) {
  }
  return stream.coordinates().created;
}

uint32_t QueryFileCreationTime(const Connection& connection, const std::string& file) {
  return ProbeBinlogFile(connection, {.coordinates = {file, BinlogCoordinates::kFirstOffset}});
}

[[noreturn]] void ThrowGap(const std::string& message, const std::string& hint_prefix = "") {
  throw Error(
      ErrorKind::kFatal,
      {.message = message, .hint = hint_prefix + kReinitializeHint, .code = ErrorCode::kLogGap});
}

bool HasGtids(Connection& connection, const GtidSet& gtids) {
  if (gtids.empty()) return false;
  if (connection.is_mariadb())
    return GtidSet(connection.QueryValue("SELECT @@gtid_binlog_pos")).Includes(gtids);
  return GtidSet(connection.QueryValue("SELECT @@gtid_executed FROM DUAL WHERE @@gtid_mode = 'ON'"))
      .Includes(gtids);
}

GtidSet QueryMariadbGtids(Connection& connection, const BinlogCoordinates& coordinates) {
  return GtidSet(connection.QueryValue(fmt::format(
      "SELECT BINLOG_GTID_POS({}, {})", QuoteLiteral(coordinates.file), coordinates.offset)));
}

constexpr const char* kLogUpdatesHint =
    "start the server with log_slave_updates, and add --recopy '*' if the pipeline has already "
    "run against it";

// MariaDB shows these variables to every user. The heartbeat period is set as soon as a primary is
// configured.
bool HasReplicationTraces(Connection& connection) {
  const auto is_set = [](const std::vector<std::string>& row) {
    return row[1].find_first_not_of("0.") != std::string::npos;
  };
  return !connection.QueryValue("SELECT @@gtid_slave_pos").empty() ||
         std::ranges::any_of(connection.Query("SHOW GLOBAL STATUS WHERE variable_name IN "
                                              "('Slaves_running', 'Slave_heartbeat_period')"),
                             is_set);
}

}  // namespace

std::string QueryServerId(Connection& connection) {
  return connection.QueryValue(connection.is_mariadb() ? "SELECT @@server_id"
                                                       : "SELECT @@server_uuid");
}

std::string GetLogStatusQuery(const Connection& connection) {
  const bool renamed = !connection.is_mariadb() && connection.version() >= 80'200;
  return renamed ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS";
}

std::vector<std::string> QueryBinlogStatus(Connection& connection) {
  const sql::TextRows rows = connection.Query(GetLogStatusQuery(connection));
  if (rows.empty()) ThrowGap("the source's binary log is off");
  return rows[0];
}

BinlogPosition QueryBinlogEnd(Connection& connection) {
  const std::vector<std::string> status = QueryBinlogStatus(connection);
  return {.server = QueryServerId(connection),
          .coordinates = {status[0], ToNumber<uint64_t>(status[1]).value_or(0)},
          .gtids = GtidSet(connection.is_mariadb() ? "" : status[4])};
}

BinlogPosition CompletePosition(Connection& connection, BinlogPosition position) {
  BinlogCoordinates& coordinates = position.coordinates;
  if (connection.is_mariadb()) position.gtids = QueryMariadbGtids(connection, coordinates);
  coordinates.created = QueryFileCreationTime(connection, coordinates.file);
  return position;
}

std::vector<BinlogCoordinates> ListBinlogFiles(Connection& connection) {
  std::vector<BinlogCoordinates> files;
  for (const auto& row : connection.Query("SHOW BINARY LOGS"))
    files.emplace_back(row[0], BinlogCoordinates::kFirstOffset);
  return files;
}

std::optional<BinlogCoordinates> FindNextFileWithoutGap(Connection& connection,
                                                        const BinlogCoordinates& coordinates) {
  // Otherwise the tables may have commits that never reached the file.
  if (connection.QueryValue("SELECT @@sync_binlog") != "1") return std::nullopt;
  const std::vector<BinlogCoordinates> files = ListBinlogFiles(connection);
  const auto next = std::ranges::find(files, coordinates.number + 1, &BinlogCoordinates::number);
  if (next == files.end()) return std::nullopt;
  const GtidSet before = QueryMariadbGtids(connection, coordinates);
  const GtidSet after = QueryMariadbGtids(connection, *next);
  if (after.empty() || !before.Includes(after) || !after.Includes(before)) return std::nullopt;
  return *next;
}

BinlogPosition ResolveResumePosition(Connection& connection, BinlogPosition stored) {
  const std::string server = QueryServerId(connection);
  const std::vector<BinlogCoordinates> files = ListBinlogFiles(connection);
  const BinlogCoordinates coordinates = stored.coordinates;
  const bool is_same_server = stored.IsOnServer(server);
  const bool purged = is_same_server && coordinates.number < files.at(0).number;
  if (is_same_server && !purged) {
    const bool is_same_file =
        std::ranges::contains(files, coordinates.file, &BinlogCoordinates::file) &&
        (QueryFileCreationTime(connection, coordinates.file) == coordinates.created ||
         coordinates.created == 0);
    if (!is_same_file)
      ThrowGap(
          fmt::format("the source no longer has the {} that the pipeline was reading: its binlog "
                      "was reset, or it is another server",
                      coordinates.file));
    if (coordinates.offset <= UINT32_MAX) return stored;  // COM_BINLOG_DUMP takes a 32-bit offset.
  }
  stored.server = server;
  stored.coordinates = {};
  const auto can_resume = [&] {
    const auto error = CatchServerError([&] { ProbeBinlogFile(connection, stored); });
    if (error && error->code() != kCannotReadLog) throw ServerError(*error);
    return !error;
  };
  if (HasGtids(connection, stored.gtids) && can_resume()) return stored;
  if (purged)
    ThrowGap(
        fmt::format("the source has purged {} from its binary log, so changes have been missed",
                    coordinates.file),
        "raise binlog_expire_logs_seconds, and ");
  throw Error(
      ErrorKind::kFatal,
      {.message = "the source is not the server that the pipeline was reading, and its "
                  "binary log does not go on from the pipeline's GTIDs",
       .hint = fmt::format("correct the source; or, if it is a replica, let it catch up; or {}",
                           kReinitializeHint),
       .code = ErrorCode::kSourceMismatch});
}

Diagnostics CheckReplicatedChangesAreLogged(Connection& connection) {
  std::map<std::string, std::string> settings;
  for (const auto& row :
       connection.Query("SHOW GLOBAL VARIABLES WHERE variable_name IN "
                        "('log_slave_updates', 'log_replica_updates', 'wsrep_on')"))
    settings[row[0]] = row[1];
  if (settings["log_slave_updates"] != "OFF" && settings["log_replica_updates"] != "OFF") return {};
  if (settings["wsrep_on"] == "ON") {
    return {{.message = "the source is a Galera node that does not log the other nodes' changes",
             .hint = kLogUpdatesHint,
             .code = ErrorCode::kSourceSettings}};
  }
  const char* query = connection.is_mariadb()          ? "SHOW ALL REPLICAS STATUS"
                      : connection.version() >= 80'022 ? "SHOW REPLICA STATUS"
                                                       : "SHOW SLAVE STATUS";
  sql::TextRows primaries;
  const bool is_denied = CatchServerError([&] { primaries = connection.Query(query); }).has_value();
  if (!primaries.empty()) {
    return {{.message = "the source is a replica that does not log what it replicates",
             .hint = fmt::format("connect to its primary; or {}", kLogUpdatesHint),
             .code = ErrorCode::kSourceSettings}};
  }
  // On MySQL the query needs REPLICATION CLIENT, whose lack is reported separately.
  if (!is_denied || !connection.is_mariadb() || !HasReplicationTraces(connection)) return {};
  return {
      {.message = "the source is or has been a replica, and does not log what it replicates",
       .hint = fmt::format("connect to its primary; or {}; or, if it no longer replicates, GRANT "
                           "SLAVE MONITOR ON *.* to this user, so that this can be checked",
                           kLogUpdatesHint),
       .code = ErrorCode::kSourceSettings}};
}

}  // namespace tailrace::mysql
