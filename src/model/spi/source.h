#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/context.h"
#include "common/error.h"
#include "model/change/batch.h"
#include "model/spi/table_reader.h"
#include "model/state/pipeline_state.h"

// The interfaces that a source connector implements. The objects are not thread-safe. Every
// blocking call throws ErrorKind::kStopped once a stop is requested on its Context.
namespace tailrace {

// A consistent view of the source's tables at one change log position.
class Snapshot : public TableReader {
 public:
  [[nodiscard]] virtual Position position() const = 0;
  // Returns the position at which `table` was read; call it after reading. It is later than
  // position() if the snapshot does not cover `table`.
  [[nodiscard]] virtual Position GetTablePosition(const TableSchema& /*table*/) const {
    return position();
  }

  // Returns whether this snapshot can resume a load of `table` that an earlier snapshot read up to
  // `resume_token`, or completely if the token is empty.
  virtual bool CanResume(const TableSchema& /*table*/, const std::string& /*resume_token*/) {
    return false;
  }
  // Returns a ScanRequest condition that selects the keys of `rows`. Requires CanResume().
  [[nodiscard]] virtual std::string MakeKeyPredicate(const TableSchema& /*table*/,
                                                     std::span<const Row> /*rows*/) const {
    return {};
  }
};

// Opens its own connections, so it may be called on any thread.
using SnapshotFactory = std::function<std::unique_ptr<Snapshot>(const Context&)>;

struct ReadLimit {
  size_t bytes;
  Clock::time_point deadline;
  bool stop_at_commit = false;
};

struct ReadResult {
  bool finished = false;       // All changes before the reader's `until` position have been read.
  bool check_catalog = false;  // A table may have been altered.
};

class ChangeLogReader {
 public:
  virtual ~ChangeLogReader() = default;

  // Appends committed changes to `batch` until `limit` is reached, possibly in the middle of a
  // transaction. Updates the batch's `end`, `complete` and `as_of`.
  virtual ReadResult Read(Batch& batch, const ReadLimit& limit) = 0;

  // Allows the source to discard the change log before `durable`. While Read() is not being called,
  // calling this at least once a second, even with an unchanged position, keeps the connection
  // alive.
  virtual void Acknowledge(const Position& durable) = 0;

  // Sends the final acknowledgement. Works after a stop request, and blocks only briefly.
  virtual void Close(const Position& durable) = 0;
};

// Whether the change log still contains every change to a table.
struct LogContinuity {
  // kAltered: the table was altered, and only ChangeLog::TraceSchemaChanges() can decide.
  enum class Status : uint8_t { kComplete, kCompleteButReorganized, kAltered, kMissedRows };

  Status status = Status::kComplete;
  std::string reason;
};

// The changes between two versions of a table's schema.
struct SchemaEvolution {
  // The earlier name of each column that was not added. It may be the name of an excluded column.
  std::map<std::string, std::string> previous_column_names;
  std::vector<TableName> names;  // The table's intermediate names.
  TextRowImage backfill_values;  // The value of each added column in older rows.
  Position until;                // Position after the last schema change.
  std::string reload_reason;     // If not empty, why the effect on existing rows is unknown.
};

// Evaluates expressions at the source over rows that were read from its change log.
class ExpressionEvaluator {
 public:
  virtual ~ExpressionEvaluator() = default;

  // Evaluates `output.source_expression` for many rows in one query, and returns one cell of
  // `output`'s type per row, allocated in `arena`. For each row, `cells` holds the expression's
  // inputs and then the columns of `table.key`. An absent input is read from the source's current
  // row with that key, and the result is absent if there is no such row. Throws ErrorKind::kTable,
  // with a message that contains no input value, if the source rejects the query.
  virtual std::vector<Cell> Evaluate(const TableSchema& table, const Column& output,
                                     std::span<const Cell> cells, size_t row_count,
                                     Arena& arena) = 0;
};

struct TableRename {
  TableName old_name;
  TableName new_name;
  std::string old_id;  // Empty if the rename is inferred from the catalog, and its time is unknown.
  std::string new_id;
};

// One pipeline's subscription to the source's change log (WAL or binlog). Its table checks use the
// catalog of the latest Source::Describe().
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  // Returns why streaming cannot resume from `position`, or cannot start if `position` is nullopt.
  // `ahead` lists later positions that the target already has rows from, which a source may have
  // lost in a failover.
  virtual Diagnostics Check(const std::optional<Position>& position,
                            std::span<const Position> ahead) = 0;
  // Returns warnings about conditions that work now but may cause failures later.
  virtual std::vector<std::string> GetWarnings() { return {}; }
  // Returns the DDL statements that Publish() would run on `table`.
  virtual std::vector<std::string> GetPublishStatements(const TableSchema& /*table*/) { return {}; }
  // Returns why `table` cannot be loaded and streamed, omitting what Publish() will correct.
  virtual Diagnostics CheckTable(const TableSchema& table) = 0;
  // Returns the errors that prevent only a load of `table`, and not the streaming of its changes.
  virtual Diagnostics CheckLoad(const TableSchema& /*table*/) { return {}; }
  // Returns whether Publish() would block on another transaction's lock on `table`.
  virtual bool IsLocked(const TableSchema& /*table*/) { return false; }
  virtual LogContinuity CheckContinuity(const TableSchema& stored) = 0;

  // Determines how the schema of `stored` became `current`. `from` is the position at which
  // streaming will resume; if it is nullopt, only `previous_column_names` is required.
  virtual SchemaEvolution TraceSchemaChanges(const TableState& stored, const TableSchema& current,
                                             const std::optional<Position>& from) = 0;
  // For a source whose table ids change on rename: returns the current name of `stored`.
  virtual TableName GetCurrentName(const TableState& stored, const Position& /*from*/) {
    return stored.schema->name;
  }

  // Returns all renames after `from`, in log order, if table ids change on rename. Otherwise
  // returns the renames that it infers.
  virtual std::vector<TableRename> ListRenames(const Position& /*from*/) { return {}; }

  // Returns whether updates and deletes of `table` fail at the source while it is published.
  virtual bool BlocksWrites(const TableSchema& /*table*/) { return false; }
  // Stops publishing a table for which BlocksWrites() is true, unless an administrator manages the
  // publication.
  virtual void Unpublish(const TableSchema& /*table*/) {}

  // Enables change capture for `tables`. Returns whether anything had to be changed at the source.
  virtual bool Publish(std::span<const TableState> tables) = 0;

  // Starts retaining the change log at the current position, replacing any earlier start, and
  // returns a snapshot of `tables` at that position.
  virtual std::unique_ptr<Snapshot> Start(std::span<const SchemaPtr> tables,
                                          const Context& context) = 0;
  virtual SnapshotFactory MakeSnapshotFactory(std::span<const SchemaPtr> tables) = 0;
  // Returns whether `position` is at or after `other`; positions are totally ordered. Thread-safe.
  [[nodiscard]] virtual bool Covers(const Position& position, const Position& other) const = 0;
  // Returns a position after all transactions committed so far.
  virtual Position GetCurrentPosition() = 0;

  // Opens a reader for each table's changes after both `from` and the table's `snapshot_position`,
  // up to `until` if given. Skips suspended tables. `tables` must outlive the reader.
  virtual std::unique_ptr<ChangeLogReader> Read(std::span<const TableState> tables,
                                                const Position& from,
                                                const std::optional<Position>& until) = 0;

  // Returns null if no column of this source has a `source_expression`. The ChangeLog must outlive
  // the result.
  virtual std::unique_ptr<ExpressionEvaluator> OpenEvaluator() { return nullptr; }
  // Makes CheckContinuity(table) report kMissedRows with `reason`, so that the table is reloaded.
  virtual void ReportMissedRows(const TableSchema& /*table*/, const std::string& /*reason*/) {}

  // Makes later readers skip the changes that a pipeline wrote from the database with these
  // values of TargetInfo::database_id, by an EchoFilter. An empty set skips nothing.
  virtual void FilterEchoes(const DatabaseIds& /*target_database_ids*/) {}
  // Returns why this pipeline cannot read origin markers from the log. The next method does what
  // is needed to read them, after Publish(). Both are called only if there is a reverse pipeline.
  virtual Diagnostics CheckOriginTracking() { return {}; }
  virtual void EnableOriginTracking() {}

  // Returns the size of the change log that the source retains for this pipeline, or for any
  // tailrace pipeline if the subscription id is empty.
  virtual std::optional<int64_t> GetRetainedBytes() = 0;

  // Removes all of the pipeline's objects from the source. Idempotent.
  virtual void Drop() = 0;
};

struct SourceInfo {
  std::string identity;      // Unchanged for as long as stored positions remain valid.
  std::string instance;      // Equals TargetInfo::instance if both are the same running database.
  std::string display_name;  // Contains no secrets.
  std::string default_schema;
  Charset charset = Charset::kUnicode;
  bool embedded = false;       // A database file, which cannot be read and written concurrently.
  bool loosely_typed = false;  // Distinguishes different representations of one value.
  // Identifies the database across restarts and failovers, and equals TargetInfo::database_id of
  // the same database. Empty if no pipeline can write to it.
  std::string database_id;
};

struct Subscription {
  std::string id;
  // An existing publication to use instead of creating one.
  std::optional<std::string> publication;
  bool may_alter_tables = false;
  std::function<bool(const TableName&)> needs_full_row_images = [](const TableName&) {
    return false;
  };
};

struct Partition {
  std::string id;
  TableName name;
};

struct SourceTable {
  TableSchema schema;
  bool selected_by_default = true;
  std::vector<Partition> partitions;
  // Outgoing foreign keys. Set only by Source::List().
  std::vector<ForeignKey> foreign_keys;
  std::vector<std::string> folded_child_ids;  // The listed tables whose rows are read as its own.
};

enum class TableChoice : uint8_t { kSelected, kUnselected, kExcluded };

// Returns the user's choice for each table of the catalog, in the catalog's order.
using TableChooser = std::function<std::vector<TableChoice>(std::span<const SourceTable>)>;

// An object that makes the source retain its change log for a pipeline: a PostgreSQL replication
// slot.
struct ReplicationSlotInfo {
  std::string name;
  std::string database;
  bool active = false;
  bool lost = false;
  int64_t retained_bytes = 0;
};

// The last value of a sequence or auto-increment counter.
struct SequenceValue {
  TableName name;        // Empty if the counter is not a named object.
  std::string table_id;  // Empty if no column uses the sequence.
  std::string column;
  int64_t last_value = 0;
};

class Source {
 public:
  virtual ~Source() = default;

  [[nodiscard]] virtual const SourceInfo& info() const = 0;

  // For a source that lists only its default schema: also lists the schemas that match the glob
  // `schemas`.
  virtual void IncludeSchemas(const std::string& /*schemas*/) {}
  // For a source that lists only requested tables: also lists `table`.
  virtual void IncludeTable(const TableName& table) { IncludeSchemas(table.schema); }
  // For a source with table inheritance, which reads unselected children as part of their parent.
  virtual void SetTableChooser(const TableChooser& /*chooser*/) {}
  // Returns all user tables and views, with all columns. Views are not selected by default.
  virtual std::vector<SourceTable> List() = 0;
  // Infers the column types of a listed table, where they depend on the stored values.
  virtual void InferColumnTypes(TableSchema& /*table*/, const std::string& /*condition*/) {}
  // Returns a ScanRequest condition that tests whether `column`, a boolean metadata column, is
  // true.
  [[nodiscard]] virtual std::string MakeIsTruePredicate(const std::string& column) const {
    return column;
  }
  // Returns why `scan`, on a listed table, cannot be run.
  virtual Diagnostics Check(const ScanRequest& scan) = 0;
  // Begins a read transaction that holds its locks on the tables of `scans` until it is destroyed.
  // Requires only read privileges. The source must outlive the result.
  virtual std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> scans,
                                                    Isolation isolation) = 0;

  // The remaining methods are for sources with a change log.

  // Whether snapshots cover a listed table. If not, each read of the table has its own position:
  // see Snapshot::GetTablePosition().
  [[nodiscard]] virtual bool IsInSnapshots(const TableSchema& /*table*/) const { return true; }

  // All of the users' tables, with the columns that the subscription's log would carry.
  virtual std::vector<SourceTable> Describe(const Subscription& /*subscription*/) { return List(); }

  // Returns the codec of a column from an earlier Describe(), even if its table has been dropped.
  [[nodiscard]] virtual const Codec& GetColumnCodec(const Column& column) const {
    return *column.codec;
  }

  // Has no side effects. Returns null if the source has no change log. The source must outlive the
  // result.
  virtual std::unique_ptr<ChangeLog> OpenLog(const Subscription& /*subscription*/) {
    return nullptr;
  }

  // Returns the states of the pipelines that write to this database. A schema whose state tables
  // this user may not read gives one PipelineState with the schema's name and no id.
  virtual std::vector<PipelineState> ListInboundPipelines() { return {}; }

  // Returns the sequences that have advanced from their initial value and are visible to this user.
  virtual std::vector<SequenceValue> ListSequenceValues() { return {}; }

  // Returns the slots of all pipelines, so that those whose targets no longer exist can be dropped.
  virtual std::vector<ReplicationSlotInfo> ListReplicationSlots() { return {}; }
  virtual void DropReplicationSlot(const std::string& /*name*/) {}
};

}  // namespace tailrace
