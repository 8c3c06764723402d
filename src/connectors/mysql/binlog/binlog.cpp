#include "connectors/mysql/binlog/binlog.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/strings.h"
#include "connectors/mysql/binlog/binlog_reader.h"
#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/binlog/ddl_history.h"
#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/binlog/schema_evolution.h"
#include "connectors/mysql/origins.h"
#include "connectors/mysql/source/evaluator.h"
#include "connectors/mysql/source/reader.h"
#include "connectors/mysql/source/tables.h"

namespace tailrace::mysql {
namespace {

constexpr const char* kLogSettings = R"(
  SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'binlog_row_image',
    'binlog_row_value_options', 'sync_binlog', 'binlog_expire_logs_seconds')
)";
constexpr const char* kStorageChangedReason =
    "the table's cascades or system versioning have changed, so its rows may have changed too";

constexpr int64_t kRecommendedRetentionSeconds = int64_t{3} * 24 * 3600;

class Binlog final : public ChangeLog {
 public:
  Binlog(Connection& connection, const Catalog& catalog,
         const std::map<TableName, std::string>& storage, Subscription subscription)
      : connection_(connection),
        catalog_(catalog),
        storage_(storage),
        subscription_(std::move(subscription)) {}

  Diagnostics Check(const std::optional<Position>& position,
                    std::span<const Position> ahead) override {
    for (const auto& row : connection_.Query(kLogSettings)) settings_[row[0]] = row[1];
    Diagnostics diagnostics = CheckSettings();
    if (settings_["log_bin"] != "ON") return diagnostics;
    std::vector<std::string> status;
    const auto is_denied = [&](const auto& attempt) {
      const auto server_error = CatchServerError(attempt);
      if (!server_error || server_error->code() == kNoSuchTable || server_error->code() == 1142)
        return false;
      const std::string user = connection_.QueryValue("SELECT CURRENT_USER()");
      const size_t at_sign = user.rfind('@');
      diagnostics.push_back(
          {.message = fmt::format("this user is missing a privilege that sync requires: {}",
                                  server_error->diagnostics()[0].message),
           .hint = fmt::format("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}@{}",
                               QuoteLiteral(user.substr(0, at_sign)),
                               QuoteLiteral(user.substr(at_sign + 1))),
           .code = ErrorCode::kMissingPrivilege});
      return true;
    };
    const auto query_status = [&] { status = QueryBinlogStatus(connection_); };
    const auto read_first_event = [&] {
      EventStream(connection_.Clone(),
                  {.coordinates = {status[0], BinlogCoordinates::kFirstOffset}})
          .Next(/*in_transaction=*/false);
    };
    if (is_denied(query_status) || is_denied(read_first_event)) return diagnostics;
    included_databases_ = Split(status[2], ',');
    ignored_databases_ = Split(status[3], ',');
    if ((!included_databases_.empty() || !ignored_databases_.empty()) &&
        !connection_.context().Allows(Risk::kBinlogFilters)) {
      diagnostics.push_back(
          {.message =
               "with binlog_do_db or binlog_ignore_db, the source does not log a TRUNCATE or "
               "other DDL from a session whose default database is not logged",
           .hint = fmt::format("restart the server without these options; or, if no session runs "
                               "such DDL, add {}",
                               FormatAllowOption(Risk::kBinlogFilters)),
           .code = ErrorCode::kRiskNotAllowed});
    }
    try {
      if (position) CheckContinuation(BinlogPosition::Parse(*position), ahead);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      Append(diagnostics, error.diagnostics());
    }
    return diagnostics;
  }

  std::vector<std::string> GetWarnings() override {
    std::vector<std::string> warnings;
    if (const int64_t retention_seconds =
            ToNumber<int64_t>(settings_["binlog_expire_logs_seconds"]).value_or(0);
        retention_seconds > 0 && retention_seconds < kRecommendedRetentionSeconds) {
      warnings.push_back(
          fmt::format("the source retains its binary log for only {}, so after longer downtime "
                      "every table must be reloaded; increase binlog_expire_logs_seconds",
                      FormatSeconds(static_cast<double>(retention_seconds))));
    }
    if (settings_["sync_binlog"] != "1")
      warnings.emplace_back(
          "if the source's machine crashes, its binary log may be missing committed changes; set "
          "sync_binlog = 1");
    return warnings;
  }

  Diagnostics CheckTable(const TableSchema& table) override {
    const Relation& relation = catalog_.at(table.name);
    Diagnostics diagnostics = CheckSelectPrivileges(relation, table);
    Append(diagnostics, CheckCascades(table, catalog_));
    const auto add_error_if = [&](bool condition, const std::string& what, const std::string& fix) {
      if (condition) diagnostics.push_back({.message = what, .hint = fix});
    };
    std::set<std::string> schemas{table.name.schema};
    for (const CascadeRule& rule : table.cascades) schemas.insert(rule.parent.schema);
    for (const std::string& schema : schemas) {
      add_error_if(!IsLogged(schema), fmt::format("the source does not log database {}", schema),
                   "change binlog_do_db or binlog_ignore_db, and restart the server");
    }
    const std::string engine = Lowercase(relation.engine);
    add_error_if(
        engine == "federated" || engine == "mrg_myisam" || engine == "connect" ||
            engine == "blackhole",
        fmt::format(
            "the table's storage engine, {}, does not store the rows that the binlog records",
            relation.engine),
        "exclude the table with --exclude");
    add_error_if(
        std::ranges::any_of(relation.columns, &Attribute::has_legacy_time_format),
        "the table has temporal columns in an old format, whose size the binlog does not record",
        fmt::format("run ALTER TABLE {} FORCE", Quote(table.name)));
    const Attribute* row_end = relation.FindColumn(relation.row_end);
    add_error_if(
        row_end != nullptr && row_end->type.kind != TypeKind::kTimestampTz,
        "the table is versioned by transaction ids, so its changes are logged as statements",
        "exclude the table with --exclude");
    const bool has_json = std::ranges::any_of(
        table.columns, [](const Column& column) { return column.type.kind == TypeKind::kJson; });
    add_error_if(has_json && settings_["binlog_row_image"] != "FULL" &&
                     !settings_["binlog_row_value_options"].empty(),
                 "the source logs partial JSON updates without the value that they apply to",
                 "set binlog_row_image = FULL, or binlog_row_value_options = ''");
    add_error_if(table.has_unenforced_key() && !table.full_row_image_hint.empty(),
                 "the binlog may omit the old values of the columns that --key names",
                 table.full_row_image_hint);
    return diagnostics;
  }

  Diagnostics CheckLoad(const TableSchema& table) override {
    return CheckBlockingRead(catalog_.at(table.name), connection_.context());
  }

  LogContinuity CheckContinuity(const TableSchema& stored) override {
    if (const auto gap = continuity_errors_.find(stored.id); gap != continuity_errors_.end())
      return gap->second;
    return storage_.at(stored.name) == stored.storage_fingerprint
               ? LogContinuity()
               : LogContinuity{LogContinuity::Status::kMissedRows, kStorageChangedReason};
  }

  SchemaEvolution TraceSchemaChanges(const TableState& stored, const TableSchema& current,
                                     const std::optional<Position>& from) override {
    if (!from) return {.reload_reason = "the binlog has not been read"};
    const Relation& relation = catalog_.at(current.name);
    const DdlHistory::TableHistory table_history = GetDdlHistory(*from).GetTableHistory(stored);
    SchemaEvolution evolution = ComputeSchemaEvolution(*stored.schema, current, relation,
                                                       table_history.operations, connection_);
    evolution.until = history_->end().ToPosition();
    if (current.storage_fingerprint != stored.schema->storage_fingerprint)
      evolution.reload_reason = kStorageChangedReason;
    if (!evolution.reload_reason.empty()) return evolution;
    // The catalog and defaults were not read at the position where the history ends, so verify that
    // no DDL has run since.
    const Catalog later = ReadRelations(connection_, current.name.schema, current.name.table);
    const auto is_same = [](const Attribute& left, const Attribute& right) {
      return left.name == right.name && left.type.native == right.type.native &&
             left.nullable == right.nullable;
    };
    if (later.empty() ||
        !std::ranges::equal(later.begin()->second.columns, relation.columns, is_same) ||
        !DdlHistory(connection_, history_->end())
             .GetTableHistory({.schema = std::make_shared<TableSchema>(current)})
             .operations.empty())
      throw Error(ErrorKind::kTransient, {.message = "the table is being altered",
                                          .location = {.table = current.name.ToString()}});
    return evolution;
  }

  TableName GetCurrentName(const TableState& stored, const Position& from) override {
    return GetDdlHistory(from).GetTableHistory(stored).name;
  }

  std::vector<TableRename> ListRenames(const Position& from) override {
    // The history of an earlier preflight check may end before the catalog was read.
    if (history_) history_->Extend(connection_);
    return GetDdlHistory(from).ListRenames();
  }

  // The binlog already includes every table.
  bool Publish(std::span<const TableState> /*tables*/) override {
    // The recorded errors have been handled. The next reader detects any that remain.
    continuity_errors_.clear();
    history_.reset();
    return false;
  }

  std::unique_ptr<Snapshot> Start(std::span<const SchemaPtr> tables,
                                  const Context& context) override {
    return MakeSnapshotFactory(tables)(context);
  }

  SnapshotFactory MakeSnapshotFactory(std::span<const SchemaPtr> tables) override {
    return mysql::MakeSnapshotFactory(connection_.url(), catalog_, tables);
  }

  [[nodiscard]] bool Covers(const Position& position, const Position& other) const override {
    return BinlogPosition::Parse(position).Covers(BinlogPosition::Parse(other));
  }

  Position GetCurrentPosition() override { return QueryBinlogEnd(connection_).ToPosition(); }

  std::unique_ptr<ChangeLogReader> Read(std::span<const TableState> tables, const Position& from,
                                        const std::optional<Position>& until) override {
    return OpenLogReader(connection_, catalog_, tables, BinlogPosition::Parse(from),
                         until ? std::optional(BinlogPosition::Parse(*until)) : std::nullopt,
                         continuity_errors_, target_database_ids_);
  }

  void FilterEchoes(const DatabaseIds& target_database_ids) override {
    target_database_ids_ = target_database_ids;
  }

  Diagnostics CheckOriginTracking() override {
    return CheckMarkersAreLogged(connection_, catalog_, std::bind_front(&Binlog::IsLogged, this));
  }

  std::unique_ptr<ExpressionEvaluator> OpenEvaluator() override {
    return CreateEvaluator(connection_);
  }

  void ReportMissedRows(const TableSchema& table, const std::string& reason) override {
    continuity_errors_.emplace(table.id, LogContinuity{LogContinuity::Status::kMissedRows, reason});
  }

  // The pipeline keeps no state on the source.
  std::optional<int64_t> GetRetainedBytes() override { return std::nullopt; }
  void Drop() override {}

 private:
  [[nodiscard]] bool IsLogged(const std::string& schema) const {
    return included_databases_.empty() ? !std::ranges::contains(ignored_databases_, schema)
                                       : std::ranges::contains(included_databases_, schema);
  }

  void CheckContinuation(const BinlogPosition& from, std::span<const Position> ahead) {
    ResolveResumePosition(connection_, from);
    for (const Position& position : ahead) {
      // Only GTIDs distinguish a later position from a position on a former server.
      const BinlogPosition later = BinlogPosition::Parse(position);
      if (!later.gtids.empty() && !from.gtids.Includes(later.gtids))
        ResolveResumePosition(connection_, later);
    }
  }

  const DdlHistory& GetDdlHistory(const Position& from) {
    return history_ ? *history_ : history_.emplace(connection_, BinlogPosition::Parse(from));
  }

  Diagnostics CheckSettings() {
    Diagnostics diagnostics;
    if (subscription_.publication)
      diagnostics.push_back(
          {.message = "MySQL and MariaDB have no publications", .hint = "remove --publication"});
    if (settings_["log_bin"] != "ON")
      diagnostics.push_back({.message = "the source's binary log is off",
                             .hint = "start the server with log_bin",
                             .code = ErrorCode::kSourceSettings});
    for (const auto& [name, needed] :
         {std::pair{"binlog_format", "ROW"}, {"binlog_row_metadata", "FULL"}}) {
      if (settings_.contains(name) && settings_[name] != needed) {
        diagnostics.push_back(
            {.message = fmt::format("the source's {} is {}", name, settings_[name]),
             .hint = fmt::format("run SET GLOBAL {0} = {1}, and put {0} = {1} in its option file",
                                 name, needed),
             .code = ErrorCode::kSourceSettings});
      }
    }
    Append(diagnostics, CheckReplicatedChangesAreLogged(connection_));
    return diagnostics;
  }

  Connection& connection_;
  const Catalog& catalog_;
  const std::map<TableName, std::string>& storage_;
  const Subscription subscription_;
  std::map<std::string, std::string> settings_;
  std::vector<std::string> included_databases_;  // From binlog_do_db.
  std::vector<std::string> ignored_databases_;
  DatabaseIds target_database_ids_;
  std::optional<DdlHistory> history_;   // For all the tables, until the next Publish().
  ContinuityErrors continuity_errors_;  // Found by its readers.
};

}  // namespace

std::unique_ptr<ChangeLog> OpenBinlog(Connection& connection, const Catalog& catalog,
                                      const std::map<TableName, std::string>& storage,
                                      Subscription subscription) {
  return std::make_unique<Binlog>(connection, catalog, storage, std::move(subscription));
}

}  // namespace tailrace::mysql
