#include "connectors/postgres/replication/slots.h"

#include <fmt/format.h>

namespace tailrace::postgres {
namespace {

// The walsender of a process that has just exited may take a moment to release the slot.
constexpr Duration kSlotReleaseTimeout(2500);
constexpr Lsn kRestartPointMinBytes = Lsn{16} << 20;

// The server matches each quoted or bare name with application_name, ignoring case.
constexpr const char* kMatchingStandbyNames = R"sql(
  SELECT name FROM regexp_matches(current_setting('synchronous_standby_names'),
                                  '"((?:[^"]|"")*)"|([^\s,()"]+)', 'g') AS parts,
    coalesce(replace(parts[1], '""', '"'), parts[2]) AS name
  WHERE lower(name) IN ('*', lower(current_setting('application_name'))) AND NOT pg_is_in_recovery()
  ORDER BY name = '*' DESC
)sql";

}  // namespace

std::vector<Slot> ListSlots(Connection& connection) {
  std::vector<Slot> slots;
  for (const Record row : connection.Query(fmt::format(
           "SELECT slot_name, database, database = current_database() AS here, active, "
           "wal_status = 'lost' OR restart_lsn IS NULL AS lost, restart_lsn, confirmed_flush_lsn, "
           "{} AS log_end FROM pg_replication_slots "
           "WHERE starts_with(slot_name, {}) AND NOT temporary ORDER BY 1",
           kWalEndSql, QuoteLiteral(kSlotPrefix)))) {
    slots.push_back({.name = row.GetText("slot_name"),
                     .database = row.GetText("database"),
                     .in_this_database = row.GetBool("here"),
                     .active = row.GetBool("active"),
                     .lost = row.GetBool("lost"),
                     .restart_lsn = ParseLsn(row.GetText("restart_lsn")),
                     .confirmed_flush_lsn = ParseLsn(row.GetText("confirmed_flush_lsn")),
                     .wal_end = ParseLsn(row.GetText("log_end"))});
  }
  return slots;
}

std::optional<Slot> FindSlot(Connection& connection, const std::string& name) {
  for (const Slot& slot : ListSlots(connection)) {
    if (slot.name == name) return slot;
  }
  return std::nullopt;
}

Diagnostics CheckSynchronousStandbys(Connection& connection) {
  const Result names = connection.Query(kMatchingStandbyNames);
  if (names.empty()) return {};
  const std::string name = names[0].GetText(0);
  return {{.message = fmt::format("the source's synchronous_standby_names has '{}', which matches "
                                  "tailrace, so commits would wait for it in place of a standby",
                                  name),
           .hint = name == "*" ? "list the standbys by name in synchronous_standby_names"
                               : "give the source's URL another application_name",
           .code = ErrorCode::kSourceSettings}};
}

void DropSlot(Connection& connection, const std::string& name) {
  for (const SlowWaitTimer wait_timer;; connection.context().Sleep(Duration(50))) {
    try {
      connection.Query(
          fmt::format("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                      "WHERE slot_name = {}",
                      QuoteLiteral(name)));
      return;
    } catch (const ServerError& error) {
      if (error.sqlstate() != "55006") throw;
      if (wait_timer.elapsed() < kSlotReleaseTimeout) continue;
      throw Error(ErrorKind::kTransient, {.message = error.diagnostics()[0].message,
                                          .hint = "stop the process that reads the slot"});
    }
  }
}

void DropSlotAndPublication(Connection& connection, const std::string& name) {
  DropSlot(connection, name);
  // Checks first, because a standby rejects even DROP ... IF EXISTS.
  if (connection.HasRows("SELECT FROM pg_publication WHERE pubname = " + QuoteLiteral(name)))
    RunDdl(connection, {"DROP PUBLICATION IF EXISTS " + Quote(name)});
}

void RequestRestartPoint(Connection& connection, const std::string& name) {
  // Creating a slot writes that record, and needs only the replication privilege. The timeouts are
  // short because this is an optimization.
  try {
    connection.Query(fmt::format(
        "SET LOCAL lock_timeout = '1ms'; SET LOCAL statement_timeout = '1s'; "
        "SELECT pg_drop_replication_slot((pg_create_logical_replication_slot("
        "  slot_name || '_' || pg_backend_pid(), 'pgoutput', true)).slot_name) "
        "FROM pg_replication_slots WHERE slot_name = {} AND NOT pg_is_in_recovery() "
        "AND {} - confirmed_flush_lsn > {} AND (SELECT count(*) FROM pg_replication_slots) "
        "  < current_setting('max_replication_slots')::int",
        QuoteLiteral(name), kWalEndSql, kRestartPointMinBytes));
  } catch (const ServerError&) {  // NOLINT(bugprone-empty-catch): best effort.
  }
}

void ThrowIfPublicationWasSkipped(const Connection& connection) {
  if (connection.last_warning_sqlstate() != "55000") return;
  ThrowIfAnyError(
      {{.message =
            "the publication did not exist for a while, so changes are missing from the change log",
        .hint = kReinitializeHint,
        .code = ErrorCode::kLogGap}});
}

bool TryDdl(Connection& connection, const std::vector<std::string>& statements) {
  // The statements of one query form one transaction. While it waits for a lock, the application's
  // writes to the table queue behind it.
  try {
    connection.Query("SET LOCAL lock_timeout = '250ms'; " + Join(statements, "; "),
                     "alter its tables and publications");
    return true;
  } catch (const ServerError& error) {
    if (error.sqlstate() == "55P03") return false;
    if (error.sqlstate() != "42P01" && error.sqlstate() != "42704" && error.sqlstate() != "42710")
      throw;
    throw Error(ErrorKind::kTransient, {.message = "a table was renamed or dropped just now: " +
                                                   error.diagnostics()[0].message});
  }
}

void RunDdl(Connection& connection, const std::vector<std::string>& statements) {
  if (TryDdl(connection, statements)) return;
  throw Error(ErrorKind::kTransient,
              {.message = fmt::format("an open transaction on the source holds a lock that this "
                                      "statement needs, so it timed out: {}",
                                      TruncateUtf8(statements.back(), 200)),
               .hint = "run the command again when that transaction has ended"});
}

}  // namespace tailrace::postgres
