#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "connectors/mysql/mysql.h"
#include "connectors/mysql/origins.h"
#include "connectors/mysql/target/dialect.h"
#include "connectors/mysql/target/executor.h"
#include "connectors/mysql/target/target_catalog.h"
#include "engine/connector_support/common_errors.h"
#include "sql/ddl/lock_retry.h"
#include "sql/sql_target.h"
#include "sql/state/state_store.h"

namespace tailrace::mysql {
namespace {

constexpr const char* kTargetSettings =
    "SET default_storage_engine = InnoDB, default_tmp_storage_engine = InnoDB, unique_checks = 1, "
    "explicit_defaults_for_timestamp = 1, @tailrace = 1; "
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";

void ConfigureTargetSession(Connection& connection) {
  connection.Query(kTargetSettings);
  // MySQL sorts whole rows, and allocates this buffer on demand.
  if (!connection.is_mariadb())
    connection.Query("SET sort_buffer_size = GREATEST(@@sort_buffer_size, 256 << 20)");
  // Best effort: these settings need a privilege that not every user has, and matter only on some
  // servers.
  for (const char* setting :
       {"sql_require_primary_key = 0", "sql_generate_invisible_primary_key = 0",
        "innodb_strict_mode = 0",
        "binlog_format = IF(@@binlog_format = 'STATEMENT', 'ROW', @@binlog_format)"}) {
    connection.TryQuery(fmt::format("SET {}", setting));
  }
}

TargetInfo QueryTargetInfo(Connection& connection) {
  return {.instance = QueryInstanceId(connection),
          .display_name = connection.url().ToDisplayString(),
          .default_schema = connection.url().database,
          .case_sensitive = connection.QueryValue("SELECT @@lower_case_table_names") == "0",
          .case_sensitive_columns = false,
          .supports_savepoints = true,
          .interval = Duration(100),
          .has_zero_dates = true,
          .transactional_ddl = false,
          .database_id = QueryInstanceId(connection),
          .marks_origin = connection.QueryValue("SELECT @@log_bin") == "1"};
}

class MysqlSession final : public sql::Session {
 public:
  MysqlSession(const Url& url, const StateStoreOptions& options, const Context& context)
      : connection_(url, Role::kTarget, context),
        info_(QueryTargetInfo(connection_)),
        unmarked_info_(info_),
        catalog_(connection_, info_.case_sensitive),
        executor_(connection_),
        capabilities_{
            .bulk_loader = connection_.QueryValue("SELECT @@local_infile") == "1",
            .bulk_replaces = true,
            .max_statement_bytes = executor_.max_packet_bytes() / 2,  // Escapes may double it.
            .pauses_constraints = options.disables_constraints(),
            .pauses_triggers = false,
            .triggers_always_fire = true,
            .orders_related_tables = true},
        state_schemas_{url.database, options.schema.value_or(url.database),
                       options.fallback_schema} {
    unmarked_info_.marks_origin = false;
    state_schemas_.erase("");
    ConfigureTargetSession(connection_);
    const sql::DialectFeatures& features = dialect().features();
    connection_.Query(capabilities_.pauses_constraints ? features.disable_constraints
                                                       : features.enable_constraints);
  }

  // The binlog separates a non-transactional table's rows from the origin marker, and
  // enforce_gtid_consistency rejects writing them after it. This is evaluated on each call, because
  // a stored --allow is loaded after connecting.
  [[nodiscard]] const TargetInfo& info() const override {
    return connection_.context().Allows(Risk::kNonTransactionalTarget) ? unmarked_info_ : info_;
  }
  [[nodiscard]] const sql::Dialect& dialect() const override {
    return GetDialect(connection_.is_mariadb());
  }
  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  bool TryLock(const std::string& name) override {
    if (connection_.QueryValue(fmt::format("SELECT GET_LOCK({}, 0)", FormatLockName(name))) == "1")
      return true;
    const std::string owner_command = connection_.QueryValue(fmt::format(
        "SELECT command FROM information_schema.processlist WHERE id = IS_USED_LOCK({})",
        FormatLockName(name)));
    if (owner_command != "Killed") return false;
    throw Error(
        ErrorKind::kTransient,
        {.message =
             "the target is still rolling back the transaction of a process that has ended"});
  }

  void Unlock(const std::string& name) override {
    connection_.Query(fmt::format("DO RELEASE_LOCK({})", FormatLockName(name)));
  }

  bool IsLocked(const std::string& name) override {
    return connection_.QueryValue(fmt::format("SELECT IS_FREE_LOCK({})", FormatLockName(name))) ==
           "0";
  }

  sql::TextRows Query(const std::string& sql) override { return connection_.Query(sql); }

  std::optional<sql::TextRows> ListTriggers(const std::string& schema) override {
    return Query(
        "SELECT event_object_table, CONCAT_WS(' ', trigger_name, CRC32(action_statement)) "
        "FROM information_schema.triggers WHERE event_object_schema = " +
        QuoteLiteral(schema));
  }

  void Execute(std::span<const sql::Statement> statements) override {
    while (!statements.empty()) {
      if (statements[0].is_ddl) {
        ExecuteDdl(statements[0]);
        statements = statements.subspan(1);
        continue;
      }
      const auto run = statements.first(std::ranges::find_if(statements, &sql::Statement::is_ddl) -
                                        statements.begin());
      state_lock_count_ += std::ranges::count(run, kLockState, &sql::Statement::sql);
      executor_.Execute(run);
      if (run.back().sql == "COMMIT") UnlockState();
      statements = statements.subspan(run.size());
    }
  }

  std::vector<std::string> BuildOriginMarkerSql(const std::string& marker,
                                                const std::string& state_schema) override {
    return BuildMarkerSql(marker, state_schema);
  }

  void BulkLoad(const sql::BulkLoadRequest& load) override { executor_.Load(load); }

  void Rollback() override {
    connection_.Query("ROLLBACK", "roll back");
    UnlockState();
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    std::optional<sql::TargetTable> table = catalog_.Describe(name);
    // MySQL 9 warns about a transaction that writes to two storage engines.
    if (table && !table->warnings.empty()) executor_.ExpectWarnings();
    return table;
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    return catalog_.DescribeSchema(name);
  }

  // Other databases on the server are separate targets, and are not searched.
  std::vector<std::string> FindSchemasWithTable(const std::string& table) override {
    std::vector<std::string> schemas;
    for (const std::string& schema : state_schemas_) {
      if (!QueryTableProperty(connection_, {schema, table}, "1").empty()) schemas.push_back(schema);
    }
    return schemas;
  }

  // AUTO_INCREMENT advances automatically past the values that a transaction writes.
  int64_t AdvanceSequence(const std::string& sequence, int64_t /*min_value*/,
                          int64_t max_value) override {
    if (connection_.in_transaction()) return max_value;
    const std::vector<std::string> name = Split(sequence, '\0');
    const TableName table{name[0], name[1]};
    const int64_t last =
        ToNumber<int64_t>(QueryTableProperty(connection_, table, "auto_increment - 1")).value_or(0);
    if (max_value > last) {
      ExecuteDdl({fmt::format("ALTER TABLE {} AUTO_INCREMENT = {}", Quote(table), max_value + 1),
                  table.ToString()});
    }
    return std::max(last, max_value);
  }

  std::string BuildColumnDefinition(const TableName& table,
                                    const sql::TargetColumn& column) override {
    return column.type.native + (column.not_null ? " NOT NULL" : " NULL") +
           catalog_.ReadColumnAttributes(table, column.name);
  }

  // The server keeps no record of whether a transaction committed.
  std::string GetTransactionId() override { return "none"; }
  std::optional<bool> HasCommitted(const std::string& /*transaction_id*/) override {
    return std::nullopt;
  }

  std::string MapType(const Type& type) override {
    return FormatNeutralType(type, connection_.is_mariadb());
  }

  std::string MapColumnType(const TableSchema& table, const Column& column) override {
    return FormatColumnType(table, column, catalog_.GetNativeTypeName(column.type),
                            connection_.is_mariadb());
  }

 private:
  [[nodiscard]] std::string FormatLockName(const std::string& name) const {
    const std::string& database = info_.default_schema;
    return fmt::format(
        "'tailrace/{:016x}'",
        StableHash(Quote({info_.case_sensitive ? database : Lowercase(database), name})));
  }

  // Uses a separate connection, because DDL commits implicitly.
  void ExecuteDdl(const sql::Statement& statement) {
    try {
      if (!ddl_connection_) {
        ddl_connection_ = connection_.Clone();
        ConfigureTargetSession(*ddl_connection_);
        ddl_connection_->Query(
            "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', "
            "lock_wait_timeout = 1");
      }
      sql::RetryOnLockTimeout(statement.table, connection_.context(),
                              [&] { return TryDdl(statement.sql); });
      connection_.context().failpoint("after-ddl");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kRow) throw error.WithLocation({.table = statement.table});
      throw Error(ErrorKind::kTable, {.message = error.diagnostics()[0].message,
                                      .location = {.table = statement.table},
                                      .hint = kCannotCreateTableHint});
    }
  }

  std::optional<std::string> TryDdl(const std::string& sql) {
    try {
      ddl_connection_->Query(sql, "create or alter a table");
      return std::nullopt;
    } catch (const ServerError& error) {
      if (error.code() != kLockWaitTimeout) throw;
      return "; it is blocked by another session's open transaction or query";
    }
  }

  void UnlockState() {
    for (; state_lock_count_ > 0; --state_lock_count_) connection_.Query(kUnlockState);
    ddl_connection_.reset();
  }

  Connection connection_;
  const TargetInfo info_;
  TargetInfo unmarked_info_;
  TargetCatalog catalog_;
  Executor executor_;
  const Capabilities capabilities_;
  std::set<std::string> state_schemas_;  // The databases that may hold the pipeline's state.
  std::unique_ptr<Connection> ddl_connection_;
  int64_t state_lock_count_ = 0;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context) {
  if (url.database.empty()) {
    throw Error(ErrorKind::kUsage, {.message = "the target's URL names no database",
                                    .hint = "write mysql://USER@HOST:PORT/DATABASE"});
  }
  return std::make_unique<sql::SqlTarget>(std::make_unique<MysqlSession>(url, options, context),
                                          options, context);
}

}  // namespace tailrace::mysql
