#include <fmt/format.h>

#include <algorithm>

#include "engine/connector_support/common_errors.h"
#include "odbc/catalog.h"
#include "odbc/executor.h"
#include "odbc/global_temporary_tables.h"
#include "odbc/odbc.h"
#include "odbc/session_locks.h"
#include "sql/ddl/risk_checks.h"
#include "sql/sql_target.h"

namespace tailrace::odbc {
namespace {

constexpr const char* kStateLock = "_tailrace_state";

class OdbcSession final : public sql::Session {
 public:
  OdbcSession(const Url& url, const StateStoreOptions& options, const Context& context)
      : connection_(url, ConnectionRole::kTarget, context),
        server_(VerifyValueRoundTrip(connection_)),
        dialect_(*server_.dialect),
        info_{.instance = server_.instance,
              .display_name = url.ToDisplayString(),
              .default_schema = server_.default_schema,
              .case_sensitive = server_.case_sensitive,
              .interval = Duration(100),
              .single_writer = dialect_.options().writers_block_readers,
              .transactional_ddl = false},
        state_schema_(options.schema.value_or(
            options.fallback_schema.empty() ? info_.default_schema : options.fallback_schema)),
        catalog_(connection_, dialect_),
        executor_(connection_, dialect_),
        locks_(connection_, dialect_, info_.instance + "/" + info_.default_schema),
        temporary_tables_(catalog_, dialect_, state_schema_, options.pipeline) {}

  ~OdbcSession() override {
    try {
      connection_.Rollback();
      DropAll(temporary_tables_.BuildSessionDrops());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run drops the tables.
    }
  }

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  [[nodiscard]] const sql::Dialect& dialect() const override { return dialect_; }
  [[nodiscard]] const Capabilities& capabilities() const override {
    return dialect_.options().capabilities;
  }

  bool TryLock(const std::string& name) override { return locks_.TryAcquire(name); }
  void Unlock(const std::string& name) override { locks_.Release(name); }
  bool IsLocked(const std::string& name) override { return locks_.IsHeld(name); }

  sql::TextRows Query(const std::string& sql) override { return connection_.Query(sql); }

  void Execute(std::span<const sql::Statement> statements) override {
    while (!statements.empty()) {
      try {
        statements = statements.subspan(ExecuteNext(statements));
      } catch (const Error& error) {
        throw error.WithLocation({.table = statements[0].table});
      }
    }
  }

  void BulkLoad(const sql::BulkLoadRequest& load) override {
    has_written_ = true;
    executor_.Load(load);
  }

  void Rollback() override {
    connection_.Rollback();
    executor_.TakeReplacementCount();
    post_commit_ddl_.clear();
    locks_.Release(kStateLock);
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    std::optional<Relation> found = catalog_.FindRelation(ToCatalogTableName(name));
    if (!found) return std::nullopt;
    sql::TargetTable& table = found->table;
    for (size_t index = 0; index < table.columns.size(); ++index) ValidateColumn(index, *found);
    if (found->is_view) {
      table.diagnostics.push_back({.message = name.ToString() + " is a view on the target",
                                   .hint = kNameConflictHint,
                                   .code = ErrorCode::kSchemaMismatch});
    } else {
      dialect_.CheckTargetTable(connection_, table);
    }
    if (found->has_access_policy) {
      table.diagnostics.push_back(
          {.message =
               fmt::format("{} may hide rows or values of the target's {} from this user",
                           connection_.url().vendor->access_policy_description, name.ToString()),
           .hint = "remove that restriction from the table, or choose another table with --table "
                   "FROM=TO",
           .code = ErrorCode::kMissingPrivilege});
    }
    ConvertToDisplayNames(table, dialect_);
    table.name = name;
    table.own_rows = dialect_.QuoteTable(name);
    if (table.has_triggers) sql::AddTriggerRisk(table, "disable the triggers until the cut-over");
    return std::move(table);
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    const std::string catalog_name = dialect_.ToCatalogName(name);
    if (catalog_.HasSchema(catalog_name))
      return {true, dialect_.CheckTargetSchema(connection_, catalog_name)};
    const std::string& hint = dialect_.options().create_schema_hint;
    if (hint.empty()) return {};
    return {.diagnostics = {{.message = "the target has no schema " + catalog_name,
                             .hint = hint + "; or choose another with --schema"}}};
  }

  std::vector<std::string> FindSchemasWithTable(const std::string& table) override {
    const auto is_state_schema = [&](const std::string& schema) {
      return info_.NormalizeColumnName(schema) == info_.NormalizeColumnName(state_schema_);
    };
    std::vector<std::string> schemas;
    if (dialect_.options().schemas_share_database) {
      for (const TableName& name : catalog_.FindTablesByName({"", dialect_.ToCatalogName(table)}))
        schemas.push_back(is_state_schema(name.schema) ? state_schema_ : name.schema);
      return schemas;
    }
    for (const std::string& schema : {state_schema_, info_.default_schema}) {
      if (!catalog_.FindTablesByName(ToCatalogTableName({schema, table})).empty())
        schemas.push_back(schema);
      if (is_state_schema(info_.default_schema)) break;
    }
    return schemas;
  }

  int64_t AdvanceSequence(const std::string& sequence, int64_t /*min_value*/,
                          int64_t max_value) override {
    const std::vector<std::string> parts = Split(sequence, '\0');
    const TableName table{parts[0], parts[1]};
    const sql::TextRows found = connection_.Query(dialect_.BuildLastIdentityQuery(table, parts[2]));
    const auto parse_number = [](const std::string& text) {
      return ToNumber<int64_t>(text).value_or(0);
    };
    const int64_t last = std::max(max_value, found.empty() ? 0 : parse_number(found[0].front()));
    if (max_value <= (found.empty() ? 0 : parse_number(found[0].back()))) return last;
    const std::string ddl = dialect_.BuildRestartIdentitySql(connection_, table, parts[2], last);
    // The DDL would block on the open transaction that wrote the rows.
    if (connection_.in_transaction()) {
      post_commit_ddl_.push_back(ddl);
    } else {
      connection_.Execute(ddl);
    }
    return last;
  }

  // These servers keep no record of a transaction's outcome.
  std::string GetTransactionId() override { return "none"; }
  std::optional<bool> HasCommitted(const std::string& /*id*/) override { return std::nullopt; }

  std::string MapType(const Type& type) override { return dialect_.types().MapType(type); }
  std::string MapColumnType(const TableSchema& table, const Column& column) override {
    return dialect_.types().MapColumnType(table, column);
  }

 private:
  [[nodiscard]] TableName ToCatalogTableName(const TableName& name) const {
    return {dialect_.ToCatalogName(name.schema), dialect_.ToCatalogName(name.table)};
  }

  void ValidateColumn(size_t index, Relation& relation) const {
    sql::TargetTable& table = relation.table;
    sql::TargetColumn& column = table.columns[index];
    const auto add_error = [&](const char* message, const char* hint) {
      table.diagnostics.push_back(
          {.message = message, .location = {.column = column.name}, .hint = hint});
    };
    if (dialect_.ToCatalogName(column.name) != column.name)
      add_error(
          "the target column's name contains lowercase letters, but tailrace writes it in "
          "uppercase",
          "rename the column on the target");
    if (column.always_identity && !dialect_.options().overrides_identity)
      add_error(
          "the column is GENERATED ALWAYS on the target, which accepts no explicit value for it",
          "make it GENERATED BY DEFAULT on the target");
    if (relation.identities[index] == IdentityGeneration::kNone) return;
    if (dialect_.BuildLastIdentityQuery(table.name, column.name).empty()) {
      table.warnings.push_back(
          fmt::format("the target cannot advance the identity of column {} past the copied values",
                      column.name));
    } else {
      column.sequence =
          Join({table.name.schema, table.name.table, column.name}, std::string(1, '\0'));
    }
  }

  size_t ExecuteNext(std::span<const sql::Statement> statements) {
    const sql::Statement& first = statements[0];
    if (first.sql == dialect_.features().begin) {
      Begin();
    } else if (first.sql == "COMMIT") {
      Commit();
    } else if (first.sql == kLockState) {
      while (!locks_.TryAcquire(kStateLock)) connection_.context().Sleep(Duration(25));
    } else if (first.is_ddl) {
      ExecuteDdl(first);
    } else {
      has_written_ = true;
      if (!first.may_exist) return executor_.Run(statements);
      connection_.CreateIfAbsent(first.sql);
    }
    return 1;
  }

  void Begin() {
    if (!std::exchange(has_dropped_orphans_, true) &&
        dialect_.options().has_global_temporary_tables)
      DropAll(temporary_tables_.BuildOrphanDrops());
    connection_.Begin();
    has_written_ = false;
  }

  void Commit() {
    connection_.Commit();
    Logger& logger = *connection_.context().log;
    if (const int64_t replacement_count = executor_.TakeReplacementCount(); replacement_count > 0)
      logger.Warn(fmt::format("replaced {} with spaces",
                              FormatCount(replacement_count, "control character")));
    // A failure from here on must not be reported as a failed commit.
    for (const std::string& ddl : std::exchange(post_commit_ddl_, {})) {
      try {
        connection_.Execute(ddl);
      } catch (const Error& error) {
        logger.Warn(fmt::format(
            "an identity column may generate a value that has already been copied; run {}: {}", ddl,
            error.diagnostics()[0].message));
      }
    }
    locks_.Release(kStateLock);
  }

  // DDL commits implicitly, or must be the last statement of its transaction. If the open
  // transaction has only read, and may hold read locks, it is committed before the DDL and
  // restarted afterwards. If it has written, the DDL runs on a separate connection.
  void ExecuteDdl(const sql::Statement& statement) {
    if (statement.may_exist && temporary_tables_.WasExecuted(statement.sql)) return;
    const bool use_ddl_connection = connection_.in_transaction() && has_written_;
    const bool restart_transaction = connection_.in_transaction() && !use_ddl_connection;
    if (use_ddl_connection && !ddl_connection_)
      ddl_connection_ = std::make_unique<Connection>(connection_.url(), ConnectionRole::kTarget,
                                                     connection_.context());
    if (restart_transaction) connection_.Commit();
    Connection& connection = use_ddl_connection ? *ddl_connection_ : connection_;
    try {
      statement.may_exist ? connection.CreateIfAbsent(statement.sql)
                          : void(connection.Execute(statement.sql));
    } catch (const Error& error) {
      if (restart_transaction && error.kind() != ErrorKind::kTransient) connection_.Begin();
      if (error.kind() != ErrorKind::kRow) throw;
      throw Error(ErrorKind::kTable,
                  {.message = error.diagnostics()[0].message, .hint = kCannotCreateTableHint});
    }
    if (restart_transaction) connection_.Begin();
    if (statement.may_exist) temporary_tables_.RecordCreation(statement.sql);
    connection_.context().failpoint("after-ddl");
  }

  // A table that the server still locks for an ended session is left for the next run.
  void DropAll(const std::vector<std::string>& drops) {
    for (const std::string& sql : drops) {
      try {
        connection_.Execute(sql);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kFatal) throw;
      }
    }
  }

  Connection connection_;
  const ServerInfo server_;
  Dialect& dialect_;
  const TargetInfo info_;
  const std::string state_schema_;  // The schema for a new pipeline's state.
  odbc::Catalog catalog_;
  Executor executor_;
  SessionLocks locks_;
  GlobalTemporaryTables temporary_tables_;
  std::unique_ptr<Connection> ddl_connection_;
  std::vector<std::string> post_commit_ddl_;
  bool has_written_ = false;  // The open transaction has written.
  bool has_dropped_orphans_ = false;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context) {
  return std::make_unique<sql::SqlTarget>(std::make_unique<OdbcSession>(url, options, context),
                                          options, context);
}

}  // namespace tailrace::odbc
