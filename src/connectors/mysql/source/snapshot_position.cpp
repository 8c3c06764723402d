#include "connectors/mysql/source/snapshot_position.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "common/strings.h"
#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/binlog/row_decoder.h"
#include "connectors/mysql/binlog/transaction_assembler.h"
#include "connectors/mysql/source/key_conditions.h"

namespace tailrace::mysql {
namespace {

constexpr int kMaxSnapshotAttempts = 400;
constexpr int kAttemptsPerLock = 40;
constexpr Duration kSnapshotRetryDelay(10);
constexpr Duration kLockHoldTimeout(20);
constexpr size_t kMaxProbeBatchBytes = size_t{16} << 20;
constexpr size_t kMaxProbeQueries = 4;
constexpr size_t kMaxComparedImages = 500;
constexpr const char* kStartSnapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";

// What MySQL reported around the start of a snapshot, in this order.
struct SnapshotBounds {
  BinlogCoordinates log_end_before;
  int64_t uncommitted_count = 0;  // Upper bound on the logged transactions yet to commit.
  GtidSet committed_gtids;
  BinlogCoordinates log_end_after;
};

// One round trip, so that few transactions commit between the first statement and the snapshot.
SnapshotBounds StartMysqlSnapshot(Connection& connection) {
  const std::string status = GetLogStatusQuery(connection);
  const std::vector<sql::TextRows> results = connection.QueryAll(fmt::format(
      "{0}; SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'; "
      "SELECT @@global.gtid_owned; SELECT @@global.gtid_executed; {1}; {0}; SAVEPOINT unlocked",
      status, kStartSnapshot));
  const auto get_row = [&](size_t statement) { return results.at(statement).at(0); };
  const auto get_coordinates = [&](size_t statement) {
    return BinlogCoordinates(get_row(statement)[0],
                             ToNumber<uint64_t>(get_row(statement)[1]).value_or(0));
  };
  return {.log_end_before = get_coordinates(0),
          .uncommitted_count =
              ToNumber<int64_t>(get_row(1)[1]).value_or(0) + std::ranges::count(get_row(2)[0], '#'),
          .committed_gtids = GtidSet(get_row(3)[0]),
          .log_end_after = get_coordinates(5)};
}

// Each lock has its own connection, so that none can be part of a deadlock, and a READ lock that
// is only requested blocks no writer. Once one is granted, the others get kLockHoldTimeout in all.
// Locks that are denied or not granted in time are skipped.
std::vector<std::unique_ptr<Connection>> TryLockTables(const Connection& source,
                                                       const std::set<TableName>& tables) {
  std::vector<std::unique_ptr<Connection>> lockers;
  while (lockers.size() < tables.size())
    lockers.emplace_back(source.Clone())->Query("SET lock_wait_timeout = 1");
  const std::stop_source timeout;
  std::jthread timer;
  for (size_t index = 0; const TableName& table : tables) {
    Connection& locker = *lockers[index++];
    if (timeout.stop_requested()) break;
    locker.SetStopToken(timeout.get_token());
    try {
      locker.Query(fmt::format("LOCK TABLES {} READ", Quote(table)));
    } catch (const Error&) {
      source.context().ThrowIfStopped();
      continue;
    }
    if (timer.joinable() || index == tables.size()) continue;
    timer = std::jthread([&] {
      std::this_thread::sleep_for(kLockHoldTimeout);
      timeout.request_stop();
    });
  }
  return lockers;
}

// Looks in a snapshot for a row that proves that a logged transaction is not part of it.
class SnapshotProbe {
 public:
  // `snapshot` has the savepoint `unlocked`. It and `tables` must outlive the probe.
  SnapshotProbe(Connection& snapshot, std::span<const TableState> tables, const std::string& server)
      : snapshot_(snapshot), captured_tables_(tables, server, continuity_errors_) {}

  // Add the transaction under test first, then each later one that the snapshot may contain.
  // `events` is null if the transaction's events are unknown.
  void AddTransaction(EventSpool* events) {
    const bool is_first = transaction_count_++ == 0;
    const Relation relation;  // MySQL has no versioned tables or unlogged columns.
    std::map<uint64_t, std::unique_ptr<RowDecoder>> decoders;
    is_complete_ = is_complete_ && events != nullptr;
    while (is_complete_) {
      const std::optional<Event> event = events->Next();
      if (!event) break;
      ByteReader in(event->body());
      if (event->type == EventType::kTableMap) {
        const TableMap map(in);
        if (is_first) first_tables_.insert(map.header.name);
        decoders[map.header.id] = std::make_unique<RowDecoder>(
            map, relation, captured_tables_, snapshot_, [](const TableSchema&) { return false; });
      } else if (event->HasRows() && batch_.bytes() < kMaxProbeBatchBytes) {
        decoders.at(in.ReadLittleEndian(6))
            ->Decode(*event, events->rolled_back(), /*statement=*/std::nullopt, batch_);
      } else {
        is_complete_ = false;
      }
    }
    if (is_first) first_change_count_ = batch_.changes.size();
  }

  // The tables that the first transaction has written.
  [[nodiscard]] const std::set<TableName>& first_tables() const { return first_tables_; }

  // False if the snapshot contains the first transaction, or if no row proves otherwise.
  bool IsFirstTransactionMissing() {
    if (!is_complete_ || !continuity_errors_.empty() ||
        std::ranges::contains(batch_.cascades, CascadeEvent::kIncompleteChange,
                              &CascadeEvent::rule))
      return false;
    bool is_proven = false;
    size_t query_count = 0;
    for (const Change& change : std::span(batch_.changes).first(first_change_count_)) {
      const TableSchema& table = captured_tables_.schema(change.table);
      if (!HasComparableKey(table) || (!table.cascades.empty() && !batch_.cascades.empty()))
        continue;
      CatchServerError([&] { is_proven = IsChangeMissing(change); });
      if (is_proven || ++query_count == kMaxProbeQueries) break;
    }
    snapshot_.Query("ROLLBACK TO unlocked");
    return is_proven;
  }

 private:
  // If the snapshot contained an insert, the row would exist, unless a later change removed its
  // key. If it contained an update or delete, any row with that key would be a logged after-image.
  bool IsChangeMissing(const Change& change) {
    const TableSchema& table = captured_tables_.schema(change.table);
    const bool is_insert = change.operation == Operation::kInsert;
    std::string condition =
        FormatKeyPredicate(table, std::array{change.before ? change.before : change.after});
    size_t image_count = 0;
    for (const Change& other : batch_.changes) {
      if (other.table != change.table) continue;
      if (is_insert && other.before) return false;
      if (is_insert || !other.after) continue;
      if (++image_count > kMaxComparedImages) return false;
      condition += fmt::format(" AND NOT ({})", FormatRowCondition(table, other.after));
    }
    const bool exists =
        !snapshot_.Query(fmt::format("SELECT 1 FROM {} WHERE {}", Quote(table.name), condition))
             .empty();
    return is_insert ? !exists : exists;
  }

  Connection& snapshot_;
  ContinuityErrors continuity_errors_;
  CapturedTables captured_tables_;
  Batch batch_;
  bool is_complete_ = true;  // `batch_` has every change of the transactions.
  size_t transaction_count_ = 0;
  size_t first_change_count_ = 0;
  std::set<TableName> first_tables_;
};

class MysqlSnapshotLocator {
 public:
  MysqlSnapshotLocator(Connection& connection, std::span<const SchemaPtr> tables)
      : connection_(connection),
        commits_in_order_(connection.QueryValue("SELECT @@binlog_order_commits") == "1"),
        start_(QueryBinlogEnd(connection)) {
    for (const SchemaPtr& table : tables)
      tables_.push_back({.schema = table, .phase = TablePhase::kStreaming});
  }

  BinlogPosition Run() && {
    for (SlowWaitTimer wait; failure_count_ < kMaxSnapshotAttempts;) {
      if (std::optional<BinlogPosition> position = TrySnapshot()) return *std::move(position);
      connection_.Query("ROLLBACK");
      if (wait.ShouldLog())
        connection_.context().log->Info("waiting for a gap between the source's commits");
      connection_.context().Sleep(kSnapshotRetryDelay);
    }
    throw Error(
        ErrorKind::kTransient,
        {.message = fmt::format("the binlog position of a snapshot could not be determined in {} "
                                "attempts, because the source commits without a gap",
                                kMaxSnapshotAttempts),
         .location = {.table = busy_tables_.empty() ? "" : busy_tables_.begin()->ToString()},
         .hint = "give the table a primary key, grant this user LOCK TABLES, or start the load "
                 "when the source is less busy"});
  }

 private:
  struct LoggedTransaction {
    BinlogCoordinates end;
    std::optional<Gtid> gtid;
    bool is_transactional;
    bool is_relevant;                    // It may have changed one of the tables.
    std::unique_ptr<EventSpool> events;  // Null if it is irrelevant, or an earlier XA PREPARE's.
  };

  std::optional<BinlogPosition> TrySnapshot() {
    auto locks = TryLockTables(connection_, std::exchange(tables_to_lock_, {}));
    const SnapshotBounds bounds = StartMysqlSnapshot(connection_);
    locks.clear();

    std::vector<LoggedTransaction> log = ReadTransactions(bounds.log_end_after);
    const std::optional<size_t> committed_count = CountCommitted(log, bounds);
    if (!committed_count) {
      ++failure_count_;
      return std::nullopt;
    }
    BinlogPosition position{
        .server = start_.server,
        .coordinates = *committed_count > 0 ? log[*committed_count - 1].end : start_.coordinates,
        .gtids = bounds.committed_gtids};
    std::span<LoggedTransaction> undecided = std::span(log).subspan(*committed_count);
    for (; !undecided.empty() && !undecided[0].is_relevant; undecided = undecided.subspan(1)) {
      position.coordinates = undecided[0].end;
      if (const std::optional<Gtid>& gtid = undecided[0].gtid) position.gtids.Add(*gtid);
    }
    if (undecided.empty()) position.coordinates = bounds.log_end_after;
    if (undecided.empty() || IsFirstTransactionMissing(undecided)) return position;

    start_.coordinates = position.coordinates;
    if (++failure_count_ % kAttemptsPerLock == 0) tables_to_lock_ = busy_tables_;
    return std::nullopt;
  }

  std::vector<LoggedTransaction> ReadTransactions(const BinlogCoordinates& end) {
    std::vector<LoggedTransaction> log;
    if (start_.coordinates >= end) return log;
    ContinuityErrors continuity_errors;
    const CapturedTables captured_tables(tables_, start_.server, continuity_errors);
    TransactionAssembler assembler(
        [&](const TableName& name) { return captured_tables.IsCaptured(name); });
    for (EventStream stream(connection_.Clone(), start_); stream.coordinates() < end;) {
      connection_.context().ThrowIfStopped();
      const Event event = stream.Next(assembler.in_transaction());
      if (!assembler.AddEvent(event)) continue;
      TransactionAssembler::EventGroup& group = assembler.group();
      const bool is_relevant = !group.events || group.events->count() > 0;
      log.push_back({.end = stream.coordinates(),
                     .gtid = group.gtid,
                     .is_transactional = event.type != EventType::kQuery,
                     .is_relevant = is_relevant,
                     .events = is_relevant ? std::move(group.events) : nullptr});
    }
    return log;
  }

  // How many leading transactions of `log` are certainly in the snapshot. Nothing if even one that
  // was logged before `log` may be missing.
  [[nodiscard]] std::optional<size_t> CountCommitted(std::span<const LoggedTransaction> log,
                                                     const SnapshotBounds& bounds) const {
    int64_t uncommitted_count = bounds.uncommitted_count;
    if (!commits_in_order_ && uncommitted_count > 0) return std::nullopt;
    for (size_t count = log.size(); count > 0; --count) {
      const LoggedTransaction& last = log[count - 1];
      if (commits_in_order_ && last.gtid && bounds.committed_gtids.Contains(*last.gtid))
        return count;
      if (last.end > bounds.log_end_before) continue;
      if (uncommitted_count == 0) return count;
      // One commit may log its non-transactional changes as a second transaction.
      if (last.is_transactional) --uncommitted_count;
    }
    return uncommitted_count == 0 ? std::optional<size_t>(0) : std::nullopt;
  }

  bool IsFirstTransactionMissing(std::span<LoggedTransaction> transactions) {
    SnapshotProbe probe(connection_, tables_, start_.server);
    for (const LoggedTransaction& transaction : transactions) {
      if (transaction.is_relevant) probe.AddTransaction(transaction.events.get());
    }
    busy_tables_.insert_range(probe.first_tables());
    return commits_in_order_ && probe.IsFirstTransactionMissing();
  }

  Connection& connection_;
  const bool commits_in_order_;
  std::vector<TableState> tables_;
  // The result is never before the log's end at the time of the call, because the pipeline may
  // already have read up to there without these tables.
  BinlogPosition start_;
  int failure_count_ = 0;
  std::set<TableName> busy_tables_;  // Written by the transactions that made attempts fail.
  std::set<TableName> tables_to_lock_;
};

}  // namespace

BinlogPosition BeginSnapshot(Connection& connection, std::span<const SchemaPtr> tables) {
  connection.Query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
  if (!connection.is_mariadb()) return MysqlSnapshotLocator(connection, tables).Run();
  connection.Query(kStartSnapshot);
  connection.Query("SAVEPOINT unlocked");
  std::map<std::string, std::string> status;
  for (const auto& row : connection.Query("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'"))
    status[Lowercase(row[0])] = row[1];
  return {.server = QueryServerId(connection),
          .coordinates = {status["binlog_snapshot_file"],
                          ToNumber<uint64_t>(status["binlog_snapshot_position"]).value_or(0)}};
}

}  // namespace tailrace::mysql
