#include "connectors/postgres/source/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "common/map_to_vector.h"
#include "connectors/postgres/codecs.h"
#include "connectors/postgres/copy_format.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/replication/lsn.h"
#include "connectors/postgres/replication/timelines.h"
#include "connectors/postgres/source/catalog.h"
#include "connectors/postgres/source/inheritance.h"
#include "connectors/postgres/source/large_objects.h"
#include "connectors/postgres/target/dialect.h"
#include "engine/connector_support/common_errors.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::postgres {
namespace {

constexpr size_t kRowCoalesceMinBytes = size_t{64} << 10;
constexpr std::chrono::microseconds kRowCoalesceDelay(500);

std::string FormatSelectItem(const Column& column) {
  std::string name = Quote(column.name);
  if (FindBinaryCodec(column.type) != nullptr) return name;
  // Uses the type's output function, as pgoutput does. A cast can give different text, and IS NULL
  // is also true for a composite of NULLs.
  return fmt::format("CASE WHEN num_nulls({0}) = 0 THEN format('%s', {0}) END", name);
}

std::string FormatSelectList(const TableSchema& table) {
  return Join(MapToVector(table.columns, FormatSelectItem));
}

std::string BuildBeginSql(Isolation isolation) {
  // A deferrable transaction waits for a snapshot with which neither it nor a writer can have a
  // serialization failure.
  return fmt::format("BEGIN ISOLATION LEVEL {}{} READ ONLY", sql::FormatIsolationLevel(isolation),
                     isolation == Isolation::kSerializable ? " DEFERRABLE" : "");
}

// A table that was truncated or rewritten after the snapshot would appear empty in it. This checks
// every locked relation, which includes a table's partitions and a view's tables.
constexpr const char* kRelationsIntactQuery = R"(
  SELECT coalesce(bool_and(relfilenode = coalesce(pg_catalog.pg_relation_filenode(c.oid), 0)), true) AS intact
  FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
  WHERE pid = pg_catalog.pg_backend_pid() AND relkind IN ('r', 'm') AND c.oid >= 16384
)";

// The cast and the function see the current catalog, not the snapshot's.
constexpr const char* kCurrentColumnsQuery = R"(
  SELECT relkind, attname, atttypid, atttypmod, attgenerated, attnotnull,
    {1}::regclass = c.oid AND has_column_privilege(c.oid, attnum, 'SELECT') IS NOT NULL AS same
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute ON attrelid = c.oid WHERE c.oid = {0} AND attnum > 0 AND NOT attisdropped
)";

constexpr const char* kPageCountQuery = R"(
  SELECT max(pages) AS longest, sum(pages) AS total, bool_and(relkind IN ('r', 'p', 'm')) AS local,
    current_setting('block_size') AS page_bytes,
         string_agg(relfilenode::text, '.' ORDER BY oid) FILTER (WHERE relfilenode <> oid) AS files
  FROM (SELECT oid, relfilenode, relkind, pg_relation_size(oid) / current_setting('block_size')::int AS pages FROM pg_class
        WHERE oid = {0} OR oid IN (SELECT relid FROM pg_partition_tree({0}))) AS tables
)";

// A resume token is a page number, a space, and the relfilenodes of rewritten relations. A range is
// a page number, a dash, and the resume token at which it ends, if any.
int64_t ParsePageNumber(std::string_view token_or_range) {
  return ToNumber<int64_t>(token_or_range.substr(0, token_or_range.find_first_of(" -")))
      .value_or(0);
}

std::string GetRangeEnd(const std::string& range) { return range.substr(range.find('-') + 1); }

class SnapshotReader final : public Snapshot {
 public:
  // The transaction keeps its locks on `locked_scans`, and on any other table only while reading
  // it.
  SnapshotReader(const Url& url, const Context& context, Isolation isolation,
                 std::span<const ScanRequest> locked_scans)
      : connection_(url, Role::kSource, context), schema_change_error_kind_(ErrorKind::kTable) {
    connection_.Query(BuildBeginSql(isolation));
    if (isolation >= Isolation::kRepeatableRead) {
      snapshot_ =
          connection_.QueryValue("SELECT pg_export_snapshot()", "find a serializable snapshot");
    }
    PrepareTransaction(locked_scans);
  }

  // Imports another transaction's snapshot.
  SnapshotReader(const Connection& other, const std::string& snapshot, Position position)
      : connection_(other.url(), Role::kSource, other.context()), position_(std::move(position)) {
    snapshot_ = connection_.QueryValue(
        fmt::format("{}; SET TRANSACTION SNAPSHOT {}; SELECT pg_export_snapshot()",
                    BuildBeginSql(Isolation::kRepeatableRead), QuoteLiteral(snapshot)));
    PrepareTransaction({});
  }

  [[nodiscard]] Position position() const override { return position_; }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    connection_.SetStopToken(stop_token);
    if (!std::exchange(reading_, true)) StartScan(scan);
    while (batch.bytes() < bytes) {
      const std::string_view message = NextMessage(batch);
      if (message.empty()) {
        if (scan.resumable) batch.resume_token = GetRangeEnd(scan.range);
        AbandonScan();
        return false;
      }
      const std::string_view fields = GetCopyRowFields(message);
      if (fields.empty()) continue;
      batch.changes.push_back({.operation = Operation::kInsert,
                               .table = 0,
                               .after = Row(std::to_address(batch.arena.Copy(fields).begin()))});
    }
    return true;
  }

  void AbandonScan() override {
    if (!std::exchange(reading_, false)) return;
    connection_.Drain();
    Unlock();
  }

  // Splits by page, which needs no key and preserves the physical order. Before version 14, each
  // range would scan the whole table.
  std::vector<std::string> Split(const ScanRequest& scan, size_t bytes) override {
    if (snapshot_.empty() || connection_.major_version() < 14 || HasFoldedChildren(*scan.table))
      return {};
    const Result size = QueryTableSize(*scan.table);
    const int64_t count =
        size[0].GetNumber("total") * size[0].GetNumber("page_bytes") / static_cast<int64_t>(bytes);
    if (!size[0].GetBool("local") || count < 2) return {};
    const int64_t max_page_count = size[0].GetNumber("longest");
    const int64_t step = (max_page_count + count - 1) / count;
    std::vector<std::string> ranges;
    for (int64_t page = ParsePageNumber(scan.after); page < max_page_count; page += step) {
      ranges.push_back(fmt::format("{}-{}", page,
                                   page + step < max_page_count
                                       ? fmt::format("{} {}", page + step, size[0].GetText("files"))
                                       : ""));
    }
    return ranges;
  }

  bool CanResume(const TableSchema& table, const std::string& resume_token) override {
    return resume_token.empty() ||
           resume_token == fmt::format("{} {}", ParsePageNumber(resume_token),
                                       QueryTableSize(table)[0].GetText("files"));
  }

  [[nodiscard]] std::string MakeKeyPredicate(const TableSchema& table,
                                             std::span<const Row> rows) const override {
    std::vector<std::string> keys;
    std::vector<Cell> cells(table.columns.size());
    for (const Row row : rows) {
      row.Unpack(cells);
      const auto parts = MapToVector(table.key, [&](size_t column) {
        return QuoteLiteral(FormatCellAsInput(table.columns[column].type, cells[column].bytes()));
      });
      keys.push_back("(" + Join(parts) + ")");
    }
    return fmt::format("({}) IN ({})",
                       GetPostgresDialect().QuoteAll(table.GetColumnNames(table.key)), Join(keys));
  }

  std::unique_ptr<TableReader> Fork(const ScanRequest& scan) override {
    try {
      auto fork = std::make_unique<SnapshotReader>(connection_, snapshot_, position_);
      // The fork's lock could queue behind an ALTER TABLE that waits for this reader's lock. The
      // server cannot detect that deadlock, because this reader waits for the fork on the client.
      fork->connection_.Query("RELEASE unlocked; SET LOCAL lock_timeout = '200ms'");
      fork->PrepareTransaction({&scan, 1});
      return fork;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kTransient) throw;
      return nullptr;
    }
  }

 private:
  struct RelationTraits {
    char kind = 'r';
    bool has_generated_columns = false;
  };

  Result QueryTableSize(const TableSchema& table) {
    Result size = connection_.Query(fmt::format(kPageCountQuery, table.id),
                                    "release its lock on " + table.name.ToString());
    Unlock();
    return size;
  }

  std::string_view NextMessage(const Batch& batch) {
    if (const auto message = connection_.TryCopyData()) return *message;
    // The server sends 8 kB at a time. Waking for each packet would cost both processes more than
    // the rows do.
    if (batch.bytes() >= kRowCoalesceMinBytes && !connection_.has_input())
      std::this_thread::sleep_for(kRowCoalesceDelay);
    return connection_.AwaitCopyData();
  }

  void PrepareTransaction(std::span<const ScanRequest> locked_scans) {
    for (const ScanRequest& scan : locked_scans)
      locked_tables_[scan.table->id] = LockAndVerifySchema(scan);
    connection_.Query(
        "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL synchronize_seqscans = off; "
        "SET LOCAL lock_timeout = 0; SAVEPOINT unlocked");
  }

  // Releases the lock, which would otherwise block the source's next ALTER TABLE and every query
  // queued behind it.
  void Unlock() { connection_.Query("ROLLBACK TO unlocked"); }

  void StartScan(const ScanRequest& scan) {
    const TableSchema& table = *scan.table;
    const RelationTraits traits =
        locked_tables_.contains(table.id) ? locked_tables_.at(table.id) : LockAndVerifySchema(scan);
    if (table.replication_options.stores_text_as_bytes()) connection_.DisableEncodingConversion();
    // The user's condition, and the functions behind a view, expect the user's search path.
    if (!scan.condition.empty() || traits.kind == 'v')
      connection_.Query("SET LOCAL search_path TO DEFAULT");
    std::vector<std::string> conditions;
    const bool is_folded = HasFoldedChildren(table);
    if (is_folded) conditions.push_back(BuildFoldCondition(table));
    if (!scan.condition.empty()) conditions.push_back("(" + scan.condition + "\n)");
    if (const std::string& from = scan.range.empty() ? scan.after : scan.range; !from.empty())
      conditions.push_back(fmt::format("ctid >= '({},0)'", ParsePageNumber(from)));
    if (const std::string to = scan.range.empty() ? scan.up_to : GetRangeEnd(scan.range);
        !to.empty())
      conditions.push_back(fmt::format("ctid < '({},0)'", ParsePageNumber(to)));
    // COPY of a table is faster than COPY of a query.
    const bool plain = traits.kind == 'r' && !traits.has_generated_columns && conditions.empty() &&
                       HasOnlyBinaryColumns(table);
    const std::string from =
        fmt::format("{}{}{}{}", traits.kind == 'r' && !is_folded ? "ONLY " : "", Quote(table.name),
                    conditions.empty() ? "" : " WHERE ", Join(conditions, " AND "));
    // A reference may have been written since the table was checked.
    if (Diagnostics diagnostics = FindLargeObjectReferences(connection_, table, from);
        !diagnostics.empty())
      throw Error(ErrorKind::kTable, std::move(diagnostics));
    const std::string rows =
        plain ? fmt::format("{} ({})", Quote(table.name), FormatSelectList(table))
              : fmt::format("(SELECT {} FROM {})", FormatSelectList(table), from);
    connection_.Query(fmt::format("COPY {} TO STDOUT (FORMAT binary)", rows),
                      "send the rows of " + table.name.ToString());
  }

  // Throws if the table no longer matches the schema of `scan`.
  RelationTraits LockAndVerifySchema(const ScanRequest& scan) {
    const TableSchema& table = *scan.table;
    RelationTraits traits;
    bool intact = true;
    bool has_new_columns = false;
    size_t unchanged_count = 0;
    try {
      const std::string lock =
          fmt::format("SELECT {} FROM {} LIMIT 0; ", FormatSelectList(table), Quote(table.name));
      intact = connection_.QueryBool(lock + kRelationsIntactQuery,
                                     "release its lock on " + table.name.ToString());
      for (const Record row : connection_.Query(
               fmt::format(kCurrentColumnsQuery, table.id, QuoteLiteral(Quote(table.name))))) {
        traits = {row.GetText("relkind")[0],
                  traits.has_generated_columns || !row.GetText("attgenerated").empty()};
        const auto column = std::ranges::find(table.columns, row.GetText("attname"), &Column::name);
        has_new_columns = has_new_columns || table.IsMissingColumn(row.GetText("attname"));
        if (row.GetBool("same") && column != table.columns.end() &&
            (column->nullable || row.GetBool("attnotnull") || traits.kind != 'r') &&
            column->encoding == FormatTypeEncoding(row.GetNumber<Oid>("atttypid"),
                                                   row.GetNumber<int32_t>("atttypmod")))
          ++unchanged_count;
      }
    } catch (const ServerError& error) {
      // Undefined table or column.
      if (error.sqlstate() != "42P01" && error.sqlstate() != "42703") throw;
    }
    if (intact && !has_new_columns && unchanged_count == table.columns.size()) return traits;
    throw Error(intact ? schema_change_error_kind_ : ErrorKind::kTransient,
                {.message = "the table was altered just before its load began",
                 .location = {.table = table.name.ToString()},
                 .hint = "run the command again"});
  }

  Connection connection_;
  // Transient for a pipeline, which reads the catalog again.
  ErrorKind schema_change_error_kind_ = ErrorKind::kTransient;
  Position position_;
  // The exported snapshot id, for forks. Empty if each statement has its own snapshot.
  std::string snapshot_;
  std::map<std::string, RelationTraits> locked_tables_;  // By table id.
  bool reading_ = false;
};

Result CreateSlot(Connection& replication, const std::string& slot, const char* kind,
                  SlotPersistence persistence) {
  try {
    return replication.Query(
        fmt::format("CREATE_REPLICATION_SLOT {} {}", Quote(slot), kind),
        "create a replication slot, which it does once its open transactions end");
  } catch (const ServerError& error) {
    if (error.sqlstate() != "53400" || persistence != SlotPersistence::kTemporary) throw;
    throw Error(ErrorKind::kTransient,
                {.message = "the source has no free replication slot for a snapshot",
                 .hint = "increase max_replication_slots, or drop a slot that is not needed",
                 .code = ErrorCode::kSourceSettings});
  }
}

}  // namespace

std::unique_ptr<TableReader> BeginReading(const Url& url, const Context& context,
                                          std::span<const ScanRequest> scans, Isolation isolation) {
  return std::make_unique<SnapshotReader>(url, context, isolation, scans);
}

Diagnostics ValidateCondition(Connection& connection, const ScanRequest& scan) {
  if (scan.condition.empty()) return {};
  if (scan.table->replication_options.stores_text_as_bytes() &&
      connection.charset() == Charset::kOther &&
      CountCharacters(scan.condition) != scan.condition.size())
    return {DescribeInvalidCondition(
        "with --raw-text the condition is not converted either, and so must be ASCII; "
        "write other characters as U&'\\00E9'")};
  Diagnostics diagnostics;
  connection.Query("SET search_path TO DEFAULT");
  try {
    // A condition that parses both with and without parentheses cannot escape them.
    for (const std::string& condition : {scan.condition, "(" + scan.condition + "\n)"}) {
      connection.Parse(fmt::format("SELECT FROM {} WHERE {}", Quote(scan.table->name), condition));
    }
  } catch (const ServerError& error) {
    if (error.kind() == ErrorKind::kTransient) throw;
    diagnostics.push_back(DescribeInvalidCondition(error.diagnostics()[0].message));
  }
  connection.Query("SET search_path = ''");
  return diagnostics;
}

std::unique_ptr<Snapshot> CreateSlotSnapshot(const Url& url, const Context& context,
                                             std::string slot, SlotPersistence persistence) {
  Connection replication(url, Role::kReplication, context);
  const char* kind = "LOGICAL pgoutput EXPORT_SNAPSHOT";
  if (persistence == SlotPersistence::kTemporary) {
    slot += fmt::format("_{}", replication.backend_pid());
    kind = "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT";
  } else if (replication.major_version() >= 17 &&
             !replication.QueryBool("SELECT pg_is_in_recovery() AS standby")) {
    kind = "LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER)";
  }
  const int timeline = QueryCurrentTimeline(replication);
  const Result created = CreateSlot(replication, slot, kind, persistence);
  auto snapshot = std::make_unique<SnapshotReader>(
      replication, created[0].GetText("snapshot_name"),
      MakePosition(ParseLsn(created[0].GetText("consistent_point")), timeline));
  if (persistence == SlotPersistence::kTemporary)
    replication.Query("DROP_REPLICATION_SLOT " + Quote(slot));
  return snapshot;
}

}  // namespace tailrace::postgres
