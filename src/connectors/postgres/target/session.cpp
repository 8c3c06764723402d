#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/codecs.h"
#include "connectors/postgres/origins.h"
#include "connectors/postgres/postgres.h"
#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/target/dialect.h"
#include "connectors/postgres/target/executor.h"
#include "connectors/postgres/target/loader.h"
#include "connectors/postgres/target/target_catalog.h"
#include "sql/sql_target.h"

namespace tailrace::postgres {
namespace {

// Moves a sequence only forwards, and not beyond its limit.
constexpr const char* kAdvanceSequence = R"(
  SELECT coalesce(
    CASE WHEN seqincrement > 0 AND {3} >= last_value THEN setval(seqrelid, least({3}, seqmax))
         WHEN seqincrement < 0 AND {2} <= last_value THEN setval(seqrelid, greatest({2}, seqmin)) END,
    last_value - CASE WHEN is_called THEN 0 ELSE 1 END) AS last
  FROM {0}, pg_sequence WHERE seqrelid = {1}::regclass
)";

// Renames the indexes and sequences that are named after a shadow table, unless the new name is in
// use or too long.
constexpr const char* kRenameShadowObjects = R"(
  SELECT format('ALTER TABLE %I.%I RENAME TO %I', nspname, relname, proper)
  FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace,
       concat({2}, substr(relname, length({1}) + 1)) AS proper
  WHERE nspname = {0} AND starts_with(relname, {1}) AND octet_length(proper) < 64
    AND to_regclass(format('%I.%I', nspname, proper)) IS NULL
)";

constexpr const char* kSchemasContainingTable = R"(
  SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relname = $1 AND relkind = 'r' AND relpersistence <> 't'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
)";

// A partition's triggers and rules count for its root too. The internal triggers of foreign keys
// do not count.
constexpr const char* kEnabledTriggers = R"(
  SELECT relname, id
  FROM (SELECT tgrelid, concat(oid, tgenabled) FROM pg_trigger
        WHERE tgenabled IN ('O', 'A') AND NOT tgisinternal
        UNION ALL SELECT ev_class, concat(oid, ev_enabled) FROM pg_rewrite
        WHERE ev_enabled IN ('O', 'A') AND ev_type <> '1' AND oid >= 16384) AS t (relation, id),
    LATERAL (SELECT relname, relnamespace FROM pg_class
             WHERE oid = ANY (ARRAY[relation, pg_partition_root(relation)::oid]) OFFSET 0) AS c
  WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)
)";

// Recovery from a crash resets the statistics.
constexpr const char* kStatsResetTimeSql =
    "coalesce(extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()), 0)::text";

uint64_t MakeLockKey(const std::string& pipeline) {
  return StableHash("tailrace/" + pipeline) >> 1;
}

class PostgresSession final : public CatalogSession {
 public:
  PostgresSession(const Url& url, bool may_disable_triggers, const Context& context)
      : CatalogSession(url, may_disable_triggers, context) {
    // The default memory settings would spill staging tables and index builds to disk. Commits are
    // synchronous, because a change is acknowledged to the source only once it is durable here.
    const Result result = connection_.Query(fmt::format(
        "SET temp_buffers = '64MB'; "
        "SELECT set_config('maintenance_work_mem', '256MB', false) "
        "WHERE current_setting('maintenance_work_mem') = '64MB'; "
        "SELECT coalesce(current_schema(), 'public') AS schema, set_config('synchronous_commit', "
        "replace(current_setting('synchronous_commit'), 'off', 'on'), false), {} AS instance, "
        "{} AS database_id, {} AS can_mark_origin, "
        "current_setting('max_locks_per_transaction')::bigint * "
        "(current_setting('max_connections')::int + "
        "current_setting('max_prepared_transactions')::int) AS max_locks",
        kInstanceIdSql, kDatabaseId, kCanMarkOrigin));
    info_ = {.instance = result[0].GetText("instance"),
             .display_name = url.display(),
             .default_schema = result[0].GetText("schema"),
             .supports_savepoints = true,
             .charset = connection_.charset(),
             .interval = Duration(100),
             .max_locks = static_cast<size_t>(result[0].GetNumber("max_locks"))};
    info_.database_id = result[0].GetText("database_id");
    info_.marks_origin = result[0].GetBool("can_mark_origin");
    capabilities_ = {.merge = connection_.major_version() >= 15,
                     .pauses_constraints = may_disable_triggers && TryDisableTriggers()};
  }

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  [[nodiscard]] const sql::Dialect& dialect() const override { return GetPostgresDialect(); }
  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  bool TryLock(const std::string& pipeline) override {
    return connection_.QueryBool(
        fmt::format("SELECT pg_try_advisory_lock({}) AS ours", MakeLockKey(pipeline)));
  }

  void Unlock(const std::string& name) override {
    connection_.Query(fmt::format("SELECT pg_advisory_unlock({})", MakeLockKey(name)));
  }

  bool IsLocked(const std::string& pipeline) override {
    const uint64_t key = MakeLockKey(pipeline);
    return connection_.HasRows(
        fmt::format("SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database "
                    "WHERE datname = current_database() AND locktype = 'advisory' AND granted "
                    "AND classid = '{}' AND objid = '{}' AND objsubid = 1",
                    key >> 32, key & 0xFFFFFFFF));
  }

  sql::TextRows Query(const std::string& sql) override {
    return connection_.Query(sql).ToTextRows();
  }

  void Execute(std::span<const sql::Statement> statements) override {
    RunWithForeignKeyAdvice([&] { executor_.Execute(statements); });
    if (std::ranges::any_of(statements, &sql::Statement::may_exist)) ProtectOwnTables();
  }

  void BulkLoad(const sql::BulkLoadRequest& load) override {
    RunWithForeignKeyAdvice([&] { CopyIn(connection_, load); });
  }

  void Rollback() override {
    if (connection_.in_transaction()) connection_.Query("ROLLBACK");
    connection_.DeallocatePrepared();
  }

  std::vector<std::string> FindSchemasWithTable(const std::string& table) override {
    return connection_.QueryWithParameters({kSchemasContainingTable}, {table})[0].GetFirstColumn();
  }

  int64_t AdvanceSequence(const std::string& sequence, int64_t min_value,
                          int64_t max_value) override {
    const Result result = connection_.Query(
        fmt::format(kAdvanceSequence, sequence, QuoteLiteral(sequence), min_value, max_value));
    return result[0].GetNumber("last");
  }

  void RenameShadowObjects(const TableName& shadow, const TableName& name) override {
    for (const Record row :
         connection_.Query(fmt::format(kRenameShadowObjects, QuoteLiteral(shadow.schema),
                                       QuoteLiteral(shadow.table), QuoteLiteral(name.table))))
      connection_.Query(row.GetText(0));
  }

  std::vector<std::string> BuildOriginMarkerSql(const std::string& marker,
                                                const std::string& state_schema) override {
    return BuildMarkerSql(connection_.major_version(), marker, state_schema);
  }

  bool HasSubscription(const std::string& pipeline_id) override {
    return std::ranges::any_of(ListSlots(connection_), [&](const Slot& slot) {
      return slot.in_this_database && slot.name.starts_with(kSlotPrefix + pipeline_id);
    });
  }

  Diagnostics CheckOriginTracking(const PipelineDefinition& reverse) override {
    return CheckMarkerPublishing(connection_, reverse.selection.publication);
  }

  void EnableOriginTracking() override { PublishMarkers(connection_); }

  std::optional<sql::TextRows> ListTriggers(const std::string& schema) override {
    return connection_.QueryWithParameters({kEnabledTriggers}, {schema})[0].ToTextRows();
  }

  std::string GetTransactionId() override {
    return connection_.QueryValue(
        fmt::format("SELECT pg_current_xact_id() || ' ' || {}", kStatsResetTimeSql));
  }

  std::optional<bool> HasCommitted(const std::string& transaction_id) override {
    const std::vector<std::string> parts = Split(transaction_id, ' ');
    try {
      const Result found = connection_.Query(
          fmt::format("SELECT pg_xact_status({}) AS status, {} = {} AS same",
                      QuoteLiteral(parts[0]), kStatsResetTimeSql, QuoteLiteral(parts[1])));
      const std::string status = found[0].GetText("status");
      if (status == "aborted") return false;
      // After a crash, the transaction id may have been reused.
      if (!found[0].GetBool("same") || status.empty()) return std::nullopt;
      if (status == "committed") return true;
    } catch (const ServerError& error) {
      if (error.sqlstate() != "22023") throw;
      return false;  // The transaction id is in the future.
    }
    throw Error(ErrorKind::kTransient,
                {.message = "the target has not yet ended the transaction of the lost connection"});
  }

  std::string BuildGeneratedClause(const Column& column) override {
    if (column.type.engine != kEngine || column.expression.empty()) return {};
    if (!column.locale.empty() && column.locale != QueryLocale(connection_)) return {};
    return fmt::format("GENERATED ALWAYS AS ({}) STORED", column.expression);
  }

 private:
  // `copy` never disables foreign keys, so only `sync` is advised to acquire that privilege.
  template <typename Write>
  void RunWithForeignKeyAdvice(const Write& write) const {
    try {
      write();
    } catch (const Error& error) {
      Diagnostic diagnostic = error.diagnostics().front();
      if (!may_disable_triggers_ || diagnostic.hint != kForeignKeyAdvice) throw;
      diagnostic.hint =
          "add the row that is missing, make the target's foreign key DEFERRABLE, or connect as a "
          "user who may pause it";
      throw Error(error.kind(), diagnostic);
    }
  }

  // Also disables foreign keys. Returns false if this user does not have the privilege.
  bool TryDisableTriggers() {
    try {
      connection_.Query("SET session_replication_role = replica");
      return true;
    } catch (const ServerError& error) {
      if (error.sqlstate() != "42501") throw;
      return false;
    }
  }

  Executor executor_{connection_};
  Capabilities capabilities_;
  TargetInfo info_;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context) {
  return std::make_unique<sql::SqlTarget>(
      std::make_unique<PostgresSession>(url, options.disables_constraints(), context), options,
      context);
}

}  // namespace tailrace::postgres
