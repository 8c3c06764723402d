#include <fmt/format.h>

#include <map>

#include "common/file_paths.h"
#include "common/strings.h"
#include "connectors/sqlite/catalog.h"
#include "connectors/sqlite/dialect.h"
#include "connectors/sqlite/index_triggers.h"
#include "connectors/sqlite/key_representations.h"
#include "connectors/sqlite/loader.h"
#include "connectors/sqlite/sqlite.h"
#include "connectors/sqlite/types.h"
#include "io/lock_file.h"
#include "sql/sql_target.h"

namespace tailrace::sqlite {
namespace {

constexpr size_t kMaxCachedStatements = 200;

void CheckDeferredForeignKeys(sqlite3_context* call, int /*count*/, sqlite3_value** /*arguments*/) {
  int violation_count = 0;
  int high_water_mark = 0;
  sqlite3_db_status(sqlite3_context_db_handle(call), SQLITE_DBSTATUS_DEFERRED_FKS, &violation_count,
                    &high_water_mark, 0);
  if (violation_count == 0) return;
  sqlite3_result_error(call, "FOREIGN KEY constraint failed", -1);
  sqlite3_result_error_code(call, SQLITE_CONSTRAINT_FOREIGNKEY);
}

class SqliteSession final : public sql::Session {
 public:
  SqliteSession(const std::filesystem::path& file, bool may_disable_constraints, Context context)
      : file_(io::ResolvePath(file)),
        context_(std::move(context)),
        info_{.instance = io::GetFileIdentity(file),
              .display_name = file.string(),
              .default_schema = kSchema,
              .case_sensitive = false,
              .has_schemas = false,
              .supports_savepoints = true,
              .interval = Duration(100),
              .single_writer = true},
        capabilities_{.max_parameters = 32'766,
                      .pauses_constraints = may_disable_constraints,
                      .pauses_triggers = true} {}

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  [[nodiscard]] const sql::Dialect& dialect() const override { return GetSqliteDialect(); }
  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  void Open(sql::AccessMode access) override {
    if (!database_ || database_->in_memory()) Connect(access);
    if (sqlite3_get_autocommit(database_->handle()) != 0)
      index_triggers_.Refresh(*database_, context_.Allows(Risk::kTargetTriggers));
  }

  bool TryLock(const std::string& name) override { return lock_files_.TryLock(file_, name); }
  void Unlock(const std::string& name) override { lock_files_.Unlock(name); }
  bool IsLocked(const std::string& name) override { return io::LockFile::IsLocked(file_, name); }

  sql::TextRows Query(const std::string& sql) override { return database_->Query(sql); }

  void Execute(std::span<const sql::Statement> statements) override {
    for (const sql::Statement& statement : statements) {
      context_.ThrowIfStopped();
      try {
        const std::string sql = AddConflictClause(statement.sql);
        const int64_t rows = statement.parameters.empty()
                                 ? database_->Execute(sql)
                                 : ExecuteBound(*database_, GetCachedStatement(sql), statement);
        if (statement.on_count) statement.on_count(rows);
      } catch (const Error& error) {
        throw error.WithLocation({.table = statement.table});
      }
    }
  }

  void BulkLoad(const sql::BulkLoadRequest& load) override {
    LoadRows(*database_, AddConflictClause("INSERT INTO"), load);
  }

  void Rollback() override {
    if (database_ && sqlite3_get_autocommit(database_->handle()) == 0)
      database_->Execute("ROLLBACK");
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    std::optional<sql::TargetTable> table = ReadTableMetadata(*database_, name);
    if (table && index_triggers_.HasUnsafeTrigger(name.table)) {
      table->risks[Risk::kTargetTriggers] = {
          .message =
              fmt::format("a trigger on the target table {} maintains a virtual table, so it "
                          "must fire, but it also writes to an ordinary table or needs an "
                          "extension that tailrace lacks",
                          name.ToString()),
          .hint = "maintain the virtual table in a trigger of its own, or drop the trigger"};
    }
    return table;
  }

  [[nodiscard]] sql::AlternateFormats FindAlternateFormats(const sql::TargetTable& table,
                                                           const sql::TargetColumn& column,
                                                           const Type& source) const override {
    return sqlite::FindAlternateFormats(*database_, table, column, source);
  }

  sql::SchemaAccess DescribeSchema(const std::string& /*name*/) override {
    return {.exists = true};
  }

  std::vector<std::string> FindSchemasWithTable(const std::string& table) override {
    const std::string name = dialect().QuoteLiteral(table);
    if (!database_->HasRows("SELECT 1 FROM main.sqlite_schema WHERE name = " + name)) return {};
    return {kSchema};
  }

  // AUTOINCREMENT advances past inserted values automatically.
  int64_t AdvanceSequence(const std::string& sequence, int64_t /*min_value*/,
                          int64_t /*max_value*/) override {
    const sql::TextRows last = Query("SELECT max(seq) FROM main.sqlite_sequence WHERE name = " +
                                     dialect().QuoteLiteral(sequence));
    return ToNumber<int64_t>(last[0][0]).value_or(0);
  }

  std::string MapType(const Type& type) override { return sqlite::ToNativeType(type); }

 private:
  void Connect(sql::AccessMode access) {
    prepared_.clear();
    index_triggers_ = {};
    database_ = std::make_unique<Database>(file_, access, context_);
    sqlite3* handle = database_->handle();
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_FKEY, capabilities_.pauses_constraints ? 0 : 1,
                      nullptr);
    database_->Check(sqlite3_create_function(handle, kCheckKeys, 0, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                             nullptr, CheckDeferredForeignKeys, nullptr, nullptr));
    // A change is acknowledged to the source as soon as its commit returns, so the commit must be
    // durable.
    database_->Execute("PRAGMA synchronous = EXTRA");
    database_->Execute("PRAGMA cache_size = -32768");
    CreateFormatFunctions(*database_);
  }

  // A table may declare ON CONFLICT IGNORE or REPLACE, which would lose rows without an error.
  [[nodiscard]] std::string AddConflictClause(std::string sql) const {
    constexpr size_t kVerbLength = std::string_view("INSERT ").size();
    if (!index_triggers_.keeps_conflict_clauses() &&
        (sql.starts_with("INSERT ") || sql.starts_with("UPDATE ")))
      sql.insert(kVerbLength, "OR ABORT ");
    return sql;
  }

  sqlite3_stmt* GetCachedStatement(const std::string& sql) {
    if (const auto found = prepared_.find(sql); found != prepared_.end())
      return found->second.get();
    if (prepared_.size() >= kMaxCachedStatements) prepared_.clear();
    return prepared_.emplace(sql, database_->Prepare(sql)).first->second.get();
  }

  const std::filesystem::path file_;
  const Context context_;
  const TargetInfo info_;
  const Capabilities capabilities_;
  io::LockFileSet lock_files_;  // Must outlive the database's lock on the file.
  std::unique_ptr<Database> database_;
  IndexTriggers index_triggers_;
  std::map<std::string, PreparedStatement> prepared_;
};

class SqliteTarget final : public sql::SqlTarget {
 public:
  using SqlTarget::SqlTarget;

 protected:
  std::vector<PipelineStatus> ListPipelines() override {
    io::RequireFile(info().display_name, "target");
    return SqlTarget::ListPipelines();
  }
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const std::filesystem::path& file, StateStoreOptions options,
                                   const Context& context) {
  options.schema.reset();
  options.fallback_schema.clear();
  return std::make_unique<SqliteTarget>(
      std::make_unique<SqliteSession>(file, options.disables_constraints(), context), options,
      context);
}

}  // namespace tailrace::sqlite
