#include "connectors/mysql/source/reader.h"

#include <fmt/format.h>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/codecs.h"
#include "connectors/mysql/source/key_conditions.h"
#include "connectors/mysql/source/snapshot_position.h"
#include "engine/connector_support/common_errors.h"
#include "sql/spi/ansi_sql.h"
#include "sql/spi/source_queries.h"

namespace tailrace::mysql {
namespace {

constexpr Duration kLockRetryDelay(1000);
// A table without transactions blocks its writers while it is read. Up to these limits it is read
// into one batch, so that the lock never waits for the target.
constexpr int64_t kMaxBufferedRows = 100'000;
constexpr int64_t kMaxBufferedDataBytes = int64_t{8} << 20;
constexpr size_t kMaxBufferedBatchBytes = size_t{64} << 20;

Diagnostic DescribeBlockingRead(const TableName& table) {
  return {.message =
              "the table's storage engine has no transactions, so reading it would block the "
              "source's writes to it until all of its rows have been read",
          .location = {.table = table.ToString()},
          .hint = fmt::format("run ALTER TABLE {} ENGINE = InnoDB, or accept that with {}",
                              Quote(table), FormatAllowOption(Risk::kBlockingReads)),
          .code = ErrorCode::kRiskNotAllowed};
}

std::string BuildScanQuery(const ScanRequest& scan) {
  const TableSchema& table = *scan.table;
  const std::string items = Join(MapToVector(table.columns, [](const Column& column) {
    return FormatSelectItem(column, Quote(column.name));
  }));
  std::vector<std::string> conditions;
  if (!scan.condition.empty()) conditions.push_back("(" + scan.condition + "\n)");
  if (!scan.after.empty()) conditions.push_back(FormatResumePredicate(table, scan.after));
  if (!scan.up_to.empty()) conditions.push_back("NOT " + FormatResumePredicate(table, scan.up_to));
  if (!scan.resumable)
    return sql::BuildSelectQuery(items, Quote(table.name), Join(conditions, " AND "));
  const auto quote_column = [&](size_t index) { return Quote(table.columns[index].name); };
  return sql::BuildSelectQuery(items, Quote(table.name) + " FORCE INDEX (PRIMARY)",
                               Join(conditions, " AND ")) +
         " ORDER BY " + Join(MapToVector(table.key, quote_column));
}

// The connection holds no other lock while it waits, and a pending READ lock blocks no writer.
void AcquireReadLock(Connection& connection, const TableName& table) {
  connection.Query("SET lock_wait_timeout = 1");
  for (SlowWaitTimer wait_timer;; connection.context().Sleep(kLockRetryDelay)) {
    try {
      connection.Query(fmt::format("LOCK TABLES {} READ", Quote(table)));
      return;
    } catch (const ServerError& error) {
      if (error.code() == kNoSuchTable) throw Error(ErrorKind::kTransient, error.diagnostics());
      if (error.code() != kLockWaitTimeout && error.code() != kDeadlock) throw;
    }
    if (wait_timer.ShouldLog())
      connection.context().log->Info("waiting for the source's writes to " + table.ToString());
  }
}

// Streams the rows of one query at a time.
class RowFetcher final : public TableReader {
 public:
  RowFetcher(std::unique_ptr<Connection> connection, ErrorKind schema_change_error_kind)
      : connection_(std::move(connection)), schema_change_error_kind_(schema_change_error_kind) {}

  Connection& connection() { return *connection_; }
  [[nodiscard]] bool reading() const { return reading_; }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    const std::vector<Column>& columns = scan.table->columns;
    connection_->SetStopToken(stop_token);
    bool buffers_table = false;
    if (!std::exchange(reading_, true)) {
      const bool is_transactional = LockAndVerifySchema(*scan.table);
      connection_->Select(BuildScanQuery(scan), "send the rows of " + scan.table->name.ToString());
      buffers_table = !is_transactional && !connection_->context().Allows(Risk::kBlockingReads);
    }
    if (buffers_table) bytes = kMaxBufferedBatchBytes;
    std::vector<Cell> cells(columns.size());
    while (batch.bytes() < bytes) {
      if (!connection_->NextRow(cells)) return reading_ = false;
      for (size_t index = 0; index < cells.size(); ++index) {
        if (columns[index].zero_is_null && cells[index].has_bytes() &&
            IsZeroDate(cells[index].bytes()))
          cells[index] = Cell();
      }
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = Row::Pack(cells, batch.arena)});
    }
    if (!buffers_table) return true;
    AbandonScan();
    throw Error(ErrorKind::kTable, DescribeBlockingRead(scan.table->name));
  }

  void AbandonScan() override {
    connection_->SetStopToken({});
    connection_->AbandonRows();
    reading_ = false;
  }

  // Takes the metadata lock on `table` until the transaction ends. Throws if its columns differ
  // from `table`. Returns whether it is transactional.
  bool LockAndVerifySchema(const TableSchema& table) {
    const auto error =
        connection_->TryQuery(fmt::format("SELECT 1 FROM {} LIMIT 0", Quote(table.name)),
                              "release its lock on " + table.name.ToString());
    if (error && error->code() != kNoSuchTable) throw ServerError(*error);
    const Catalog current = ReadRelations(*connection_, table.name.schema, table.name.table);
    const auto is_unchanged = [&](const Column& column) {
      const Attribute* found = current.begin()->second.FindColumn(column.name);
      return found != nullptr && found->type.native == column.type.native &&
             (column.nullable || !found->nullable || table.has_unenforced_key());
    };
    const auto is_new = [&](const Attribute& column) { return table.IsMissingColumn(column.name); };
    if (!current.empty() && std::ranges::all_of(table.columns, is_unchanged) &&
        std::ranges::none_of(current.begin()->second.columns, is_new))
      return current.begin()->second.transactional;
    throw Error(schema_change_error_kind_,
                {.message = "the table was altered just before its load began",
                 .location = {.table = table.name.ToString()},
                 .hint = "run the command again"});
  }

 private:
  const std::unique_ptr<Connection> connection_;
  const ErrorKind schema_change_error_kind_;
  bool reading_ = false;
};

// A non-transactional table is not part of any snapshot. It is read under a lock on a second
// connection, and gets its own binlog position.
class BinlogSnapshot final : public Snapshot {
 public:
  BinlogSnapshot(const Url& url, const Context& context,
                 std::span<const SchemaPtr> transactional_tables,
                 std::map<TableName, Position> locked_tables)
      : snapshot_fetcher_(std::make_unique<Connection>(url, Role::kSource, context),
                          ErrorKind::kTransient),
        locking_fetcher_(snapshot_fetcher_.connection().Clone(), ErrorKind::kTransient),
        position_(
            CompletePosition(locking_fetcher_.connection(),
                             BeginSnapshot(snapshot_fetcher_.connection(), transactional_tables))
                .ToPosition()),
        locked_table_positions_(std::move(locked_tables)) {}

  [[nodiscard]] Position position() const override { return position_; }

  [[nodiscard]] Position GetTablePosition(const TableSchema& table) const override {
    const auto own = locked_table_positions_.find(table.name);
    return own != locked_table_positions_.end() && !own->second.empty() ? own->second : position_;
  }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    const auto own = locked_table_positions_.find(scan.table->name);
    RowFetcher& rows = own != locked_table_positions_.end() ? locking_fetcher_ : snapshot_fetcher_;
    if (&rows == &locking_fetcher_ && !rows.reading()) {
      AcquireReadLock(rows.connection(), own->first);
      own->second =
          CompletePosition(rows.connection(), QueryBinlogEnd(rows.connection())).ToPosition();
    }
    ScanRequest own_scan = scan;
    own_scan.resumable = scan.resumable && CanResume(*scan.table, "");
    if (!rows.Read(own_scan, batch, bytes, stop_token)) {
      AbandonScan();
      return false;
    }
    if (own_scan.resumable && !batch.changes.empty())
      batch.resume_token = MakeResumeToken(*scan.table, batch.changes.back().after);
    return true;
  }

  bool CanResume(const TableSchema& table, const std::string& /*resume_token*/) override {
    return !locked_table_positions_.contains(table.name) && HasComparableKey(table);
  }

  [[nodiscard]] std::string MakeKeyPredicate(const TableSchema& table,
                                             std::span<const Row> rows) const override {
    return FormatKeyPredicate(table, rows);
  }

  // Releases the locks, which would otherwise block the source's next ALTER TABLE and every query
  // queued behind it.
  void AbandonScan() override {
    snapshot_fetcher_.AbandonScan();
    locking_fetcher_.AbandonScan();
    snapshot_fetcher_.connection().Query("ROLLBACK TO unlocked");
    locking_fetcher_.connection().Query("UNLOCK TABLES");
  }

 private:
  RowFetcher snapshot_fetcher_;
  RowFetcher locking_fetcher_;
  Position position_;
  std::map<TableName, Position> locked_table_positions_;  // Each is empty until its table is read.
};

}  // namespace

std::unique_ptr<TableReader> BeginReading(const Connection& connection,
                                          std::span<const ScanRequest> scans, Isolation isolation) {
  auto reader = std::make_unique<RowFetcher>(connection.Clone(), ErrorKind::kTable);
  reader->connection().Query(
      fmt::format("SET TRANSACTION ISOLATION LEVEL {}", sql::FormatIsolationLevel(isolation)));
  reader->connection().Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
  for (const ScanRequest& scan : scans) reader->LockAndVerifySchema(*scan.table);
  return reader;
}

SnapshotFactory MakeSnapshotFactory(const Url& url, const Catalog& catalog,
                                    std::span<const SchemaPtr> tables) {
  std::vector<SchemaPtr> transactional_tables;
  std::map<TableName, Position> locked_tables;
  for (const SchemaPtr& table : tables) {
    if (catalog.at(table->name).transactional) {
      transactional_tables.push_back(table);
    } else {
      locked_tables[table->name] = {};
    }
  }
  return [url, transactional_tables, locked_tables](const Context& context) {
    return std::make_unique<BinlogSnapshot>(url, context, transactional_tables, locked_tables);
  };
}

Diagnostics CheckBlockingRead(const Relation& relation, const Context& context) {
  if (relation.transactional || context.Allows(Risk::kBlockingReads) ||
      (relation.estimated_rows <= kMaxBufferedRows && relation.data_bytes <= kMaxBufferedDataBytes))
    return {};
  return {DescribeBlockingRead(relation.name)};
}

Diagnostics ValidateCondition(Connection& connection, const ScanRequest& scan) {
  if (scan.condition.empty()) return {};
  // A condition that parses both with and without parentheses cannot escape them.
  for (const std::string& condition : {scan.condition, "(" + scan.condition + "\n)"}) {
    const std::string query =
        fmt::format("SELECT 1 FROM {} WHERE {}", Quote(scan.table->name), condition);
    if (const auto error = connection.TryQuery("PREPARE _tailrace FROM " + QuoteLiteral(query)))
      return {DescribeInvalidCondition(error->diagnostics()[0].message)};
  }
  return {};
}

}  // namespace tailrace::mysql
