#include "connectors/mysql/binlog/binlog_reader.h"

#include <fmt/format.h>

#include <ranges>

#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/binlog/ddl_history.h"
#include "connectors/mysql/binlog/query_decoder.h"
#include "connectors/mysql/binlog/row_decoder.h"
#include "connectors/mysql/binlog/transaction_assembler.h"
#include "connectors/mysql/binlog/wire.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

constexpr std::chrono::seconds kReplicaCheckInterval(10);

class BinlogReader final : public ChangeLogReader {
 public:
  BinlogReader(Connection& connection, const Catalog& catalog, std::span<const TableState> tables,
               const BinlogPosition& from, std::optional<BinlogPosition> until,
               ContinuityErrors& continuity_errors, const DatabaseIds& target_database_ids)
      : connection_(connection),
        catalog_(catalog),
        position_(ResolveResumePosition(connection, from)),
        until_(std::move(until)),
        min_safe_coordinates_(position_.coordinates.file.empty()
                                  ? QueryBinlogEnd(connection).coordinates
                                  : BinlogCoordinates()),
        captured_tables_(tables, position_.server, continuity_errors, target_database_ids),
        comparator_(connection),
        assembler_(MakeAssembler()),
        stream_(OpenStream(position_)) {
    if (from.IsOnServer(position_.server) && position_.coordinates.file.empty() &&
        !connection.is_mariadb())
      ReloadAcrossPurgedFiles(tables, from.coordinates);
  }

  ReadResult Read(Batch& batch, const ReadLimit& limit) override {
    // A primary may be made a replica without a restart.
    if (Clock::now() >= next_replica_check_) {
      ThrowIfAnyError(CheckReplicatedChangesAreLogged(connection_));
      next_replica_check_ = Clock::now() + kReplicaCheckInterval;
    }
    while (batch.bytes() < limit.bytes && !IsFinished()) {
      if (!committed_) {
        FetchEvent();
      } else if (const std::optional<Event> event = committed_->Next()) {
        const size_t first_change = batch.changes.size();
        Decode(*event, batch);
        batch.SetCommit(first_change, commit_time_, commit_position_);
      } else {
        committed_.reset();
        table_maps_by_id_.clear();
        if (limit.stop_at_commit) break;
      }
      if (Clock::now() >= limit.deadline) break;
    }
    batch.end = position_.ToPosition();
    batch.complete = !committed_;
    batch.as_of = std::max({batch.as_of, as_of_, IsFinished() ? opened_at_ : as_of_});
    return {.finished = IsFinished(), .check_catalog = captured_tables_.TakeCatalogStaleFlag()};
  }

  // Binlog retention is time-based, so there is nothing to acknowledge.
  void Acknowledge(const Position& /*durable*/) override {}
  void Close(const Position& /*durable*/) override {}

 private:
  struct TableMapCacheEntry {
    std::string map;  // The event's body, which seldom changes.
    RowDecoder decoder;
  };

  // The GTIDs prove that no transaction with a GTID was purged. MySQL also logs transactions
  // without one while gtid_mode is not ON, and keeps no record of those.
  void ReloadAcrossPurgedFiles(std::span<const TableState> tables,
                               const BinlogCoordinates& checkpoint) {
    const uint64_t first_file = ListBinlogFiles(connection_).at(0).number;
    if (checkpoint.number >= first_file) return;
    for (size_t table = 0; table < tables.size(); ++table) {
      const BinlogPosition since = BinlogPosition::Parse(tables[table].snapshot_position);
      if (tables[table].suspension_reason.empty() &&
          (!since.IsOnServer(position_.server) || since.coordinates.number < first_file))
        captured_tables_.ReportGap(
            table, fmt::format("the purged file {} may have held changes without a GTID",
                               checkpoint.file));
    }
  }

  TransactionAssembler MakeAssembler() {
    return TransactionAssembler(
        [this](const TableName& name) { return captured_tables_.IsCaptured(name); });
  }

  EventStream OpenStream(const BinlogPosition& from) {
    std::unique_ptr<Connection> new_connection = connection_.Clone();
    if (QueryServerId(*new_connection) != position_.server)
      throw Error(ErrorKind::kTransient,
                  {.message = "the source's address now leads to another server"});
    return {std::move(new_connection), from};
  }

  [[nodiscard]] bool IsFinished() const {
    if (!until_ || committed_) return false;
    return until_->IsOnServer(position_.server) ? position_.coordinates >= until_->coordinates
                                                : position_.gtids.Includes(until_->gtids);
  }

  void FetchEvent() {
    const Event event = stream_.Next(assembler_.in_transaction());
    if (stream_.idle()) as_of_ = GetWallTime();
    // A snapshot's GTID set may be missing transactions that were committing at the time.
    if (event.type == EventType::kPreviousGtids) position_.gtids.AddEncoded(event.body());
    if (assembler_.AddEvent(event)) {
      TransactionAssembler::EventGroup& group = assembler_.group();
      if (!group.events) group.events = FindPrepared(group.xid);
      if (group.events->count() > 0) committed_ = std::move(group.events);
      if (group.gtid) position_.gtids.Add(*group.gtid);
      captured_tables_.BeginTransaction(stream_.coordinates(), group.gtid);
      commit_time_ = std::chrono::sys_seconds(std::chrono::seconds(event.time));
      if (committed_)
        commit_position_ =
            stream_.coordinates().file + ":" + std::to_string(stream_.coordinates().offset);
      as_of_ = std::min(commit_time_, GetWallTime());
    }
    if (!assembler_.in_transaction() && stream_.coordinates() >= min_safe_coordinates_)
      position_.coordinates = stream_.coordinates();
  }

  void Decode(const Event& event, Batch& batch) {
    ByteReader in(event.body());
    if (event.HasRows()) {
      const auto found = table_maps_by_id_.find(in.ReadLittleEndian(6));
      if (found == table_maps_by_id_.end())
        throw MakeCorruptBinlogError("a rows event without a table map");
      found->second->decoder.Decode(event, committed_->rolled_back(), statement_, batch);
    } else if (event.type == EventType::kAnnotateRows) {
      statement_ = event.body();
    } else if (event.type == EventType::kTableMap) {
      HandleTableMap(event.body());
    } else {
      DecodeQuery(event, captured_tables_, comparator_, connection_, batch);
      table_maps_by_name_.clear();  // The decoders cache column defaults, which DDL may change.
    }
  }

  void HandleTableMap(std::string_view body) {
    ByteReader in(body);
    const TableMap::Header header(in);
    std::shared_ptr<TableMapCacheEntry>& cached = table_maps_by_name_[header.name];
    if (!cached || cached->map != in.rest()) {
      const std::optional<uint32_t> table = captured_tables_.Find(header.name);
      const auto relation =
          catalog_.find(table ? captured_tables_.schema(*table).name : header.name);
      // A table that no longer exists may have been system-versioned.
      const Relation dropped_relation{.row_end = "row_end"};
      cached = std::make_shared<TableMapCacheEntry>(
          std::string(in.rest()),
          RowDecoder(TableMap(ByteReader(body)),
                     relation != catalog_.end() ? relation->second : dropped_relation,
                     captured_tables_, connection_,
                     std::bind_front(&BinlogReader::AreDefaultsUnchanged, this)));
    }
    table_maps_by_id_[header.id] = cached;
  }

  bool AreDefaultsUnchanged(const TableSchema& table) {
    if (later_ddl_ && !position_.Covers(later_ddl_->end())) {
      later_ddl_->Extend(connection_);
    } else {
      later_ddl_.emplace(connection_, position_);
    }
    return !later_ddl_->ChangesDefaults(table, position_);
  }

  // Searches earlier binlog files for an XA transaction that was prepared before this reader's
  // start position.
  std::unique_ptr<EventSpool> FindPrepared(const std::string& xid) {
    const std::vector<BinlogCoordinates> files = ListBinlogFiles(connection_);
    const BinlogCoordinates commit = stream_.coordinates();
    for (const BinlogCoordinates& start : std::views::reverse(files)) {
      if (start > commit) continue;
      EventStream earlier = OpenStream({.coordinates = start});
      TransactionAssembler assembler = MakeAssembler();
      for (Event event = earlier.Next(assembler.in_transaction());
           earlier.coordinates() < commit && earlier.coordinates().number == start.number;
           event = earlier.Next(assembler.in_transaction())) {
        connection_.context().ThrowIfStopped();
        assembler.AddEvent(event);
      }
      assembler_.prepared().merge(assembler.prepared());
      if (auto entry = assembler_.prepared().extract(xid)) return std::move(entry.mapped());
    }
    throw Error(ErrorKind::kFatal, {.message = "the source has committed an XA transaction whose "
                                               "changes were purged from its binary log",
                                    .hint = kReinitializeHint,
                                    .code = ErrorCode::kUnreadableLog});
  }

  Connection& connection_;
  const Catalog& catalog_;
  BinlogPosition position_;
  const std::optional<BinlogPosition> until_;
  // After a start by GTIDs, coordinates before this point may be followed by transactions that were
  // already read.
  const BinlogCoordinates min_safe_coordinates_;
  CapturedTables captured_tables_;
  const IdentifierComparator comparator_;
  TransactionAssembler assembler_;
  EventStream stream_;
  std::unique_ptr<EventSpool> committed_;  // The transaction that is being decoded.
  std::map<TableName, std::shared_ptr<TableMapCacheEntry>> table_maps_by_name_;
  std::map<uint64_t, std::shared_ptr<TableMapCacheEntry>> table_maps_by_id_;
  std::optional<std::string> statement_;  // The latest annotation.
  Clock::time_point next_replica_check_ = Clock::now() + kReplicaCheckInterval;
  std::optional<DdlHistory> later_ddl_;
  WallTime commit_time_;
  std::string commit_position_;  // Where the transaction in committed_ ends.
  WallTime as_of_;
  const WallTime opened_at_ = GetWallTime();
};

}  // namespace

std::unique_ptr<ChangeLogReader> OpenLogReader(Connection& connection, const Catalog& catalog,
                                               std::span<const TableState> tables,
                                               const BinlogPosition& from,
                                               std::optional<BinlogPosition> until,
                                               ContinuityErrors& continuity_errors,
                                               const DatabaseIds& target_database_ids) {
  return std::make_unique<BinlogReader>(connection, catalog, tables, from, std::move(until),
                                        continuity_errors, target_database_ids);
}

}  // namespace tailrace::mysql
