#include <fmt/format.h>

#include <algorithm>

#include "common/file_paths.h"
#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/duckdb/catalog.h"
#include "connectors/duckdb/database.h"
#include "connectors/duckdb/dialect.h"
#include "connectors/duckdb/duckdb.h"
#include "connectors/duckdb/loader.h"
#include "connectors/duckdb/types.h"
#include "io/lock_file.h"
#include "sql/sql_target.h"

namespace tailrace::duckdb {
namespace {

// How long `status` waits for the file before it falls back to the state that running pipelines
// publish.
constexpr Duration kStatusAttachTimeout(500);

class DuckdbSession final : public sql::Session {
 public:
  DuckdbSession(const std::filesystem::path& file, const Context& context)
      : context_(context),
        database_(io::ResolvePath(file), context),
        info_{.instance = io::GetFileIdentity(file),
              .display_name = file.string(),
              .default_schema = "main",
              .case_sensitive = false,
              .interval = Duration(1000),
              .single_writer = true} {}

  Database& database() { return database_; }
  void PublishState(const PipelineState& state) { lock_files_.PublishState(state); }

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  [[nodiscard]] const sql::Dialect& dialect() const override { return GetDuckdbDialect(); }
  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  void Open(sql::AccessMode access) override { database_.Attach(access); }
  void Release() override { database_.Detach(); }

  bool TryLock(const std::string& name) override {
    return lock_files_.TryLock(database_.file(), name);
  }
  void Unlock(const std::string& name) override { lock_files_.Unlock(name); }
  bool IsLocked(const std::string& name) override {
    return io::LockFile::IsLocked(database_.file(), name);
  }

  sql::TextRows Query(const std::string& sql) override { return database_.Query(sql); }

  std::optional<sql::TextRows> ListTriggers(const std::string& schema) override {
    return Query(
        fmt::format("SELECT table_name, trigger_name FROM duckdb_triggers() "
                    "WHERE lower(schema_name) = lower({})",
                    dialect().QuoteLiteral(schema)));
  }

  void Execute(std::span<const sql::Statement> statements) override {
    for (const sql::Statement& statement : statements) {
      context_.ThrowIfStopped();
      try {
        const int64_t rows = statement.parameters.empty() ? database_.Execute(statement.sql)
                                                          : ExecuteBound(database_, statement);
        if (statement.on_count) statement.on_count(rows);
      } catch (const Error& error) {
        throw error.WithLocation({.table = statement.table});
      }
    }
  }

  void BulkLoad(const sql::BulkLoadRequest& load) override { LoadArrow(database_, load); }

  void Rollback() override {
    try {
      database_.Execute("ROLLBACK");
    } catch (const Error& error) {
      if (!std::string_view(error.what()).contains("no transaction")) throw;
    }
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    return ReadTableMetadata(database_, name);
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    const std::string sql = "SELECT 1 FROM duckdb_schemas() WHERE " + BuildSchemaCondition(name);
    return {.exists = database_.HasRows(sql)};
  }

  std::vector<std::string> FindSchemasWithTable(const std::string& table) override {
    const sql::TextRows rows = Query(
        fmt::format("SELECT schema_name FROM duckdb_tables() WHERE database_name = '{}' AND {}",
                    kCatalog, BuildNameCondition("table_name", table)));
    return MapToVector(rows, [](const auto& row) { return row[0]; });
  }

  // DuckDB cannot set a sequence, so this calls nextval() repeatedly.
  int64_t AdvanceSequence(const std::string& sequence, int64_t min_value,
                          int64_t max_value) override {
    constexpr int64_t kMaxNextvalCalls = 1'000'000'000;
    const std::vector<std::string> parts = Split(sequence, '\0');  // The schema and the name.
    const sql::TextRows found = Query(fmt::format(
        "SELECT schema_name, increment_by, min_value, max_value FROM duckdb_sequences() "
        "WHERE database_name = '{}' AND {} ORDER BY {} DESC",
        kCatalog, BuildNameCondition("sequence_name", parts[1]),
        BuildNameCondition("schema_name", parts[0])));
    if (found.empty()) return 0;
    const auto parse_number = [](const std::string& text) {
      return ToNumber<int64_t>(text).value_or(0);
    };
    const std::string next = fmt::format(
        "nextval({})", dialect().QuoteLiteral(dialect().QuoteTable({found[0][0], parts[1]})));
    const int64_t step = parse_number(found[0][1]);
    const int64_t last = parse_number(Query("SELECT " + next)[0][0]);
    const __int128 target_value = step > 0 ? std::min(max_value, parse_number(found[0][3]))
                                           : std::max(min_value, parse_number(found[0][2]));
    const __int128 call_count = (target_value - last) / step;
    if (call_count > kMaxNextvalCalls) {
      context_.log->Warn(fmt::format(
          "sequence {} is too far behind the copied values to be advanced past them; re-create it",
          parts[1]));
    } else if (call_count > 0) {
      return parse_number(Query(fmt::format("SELECT max({}) FROM range({})", next,
                                            static_cast<int64_t>(call_count)))[0][0]);
    }
    return last;
  }

  std::string MapType(const Type& type) override { return duckdb::ToNativeType(type); }

 private:
  const Context context_;
  io::LockFileSet lock_files_;  // Must outlive the database's lock on the file.
  Database database_;
  TargetInfo info_;
  // DuckDB has no limit on parameters, but is slow to bind many.
  Capabilities capabilities_{.merge = true, .max_parameters = 4096, .triggers_always_fire = true};
};

// Extends SqlTarget for a file that only one process can have open.
class DuckdbTarget final : public sql::SqlTarget {
 public:
  DuckdbTarget(std::unique_ptr<DuckdbSession> owned, DuckdbSession& session,
               const StateStoreOptions& options, const Context& context)
      : SqlTarget(std::move(owned), options, context), session_(session), context_(context) {}

  void Close() override {
    Abort();
    session_.database().TryCheckpoint();
  }

 protected:
  std::vector<PipelineStatus> ListPipelines() override {
    Database& database = session_.database();
    io::RequireFile(info().display_name, "target");
    for (const SlowWaitTimer wait_timer; wait_timer.elapsed() < kStatusAttachTimeout;
         context_.Sleep(Duration(10))) {
      if (database.TryAttach(sql::AccessMode::kRead)) return SqlTarget::ListPipelines();
    }
    std::vector<PipelineStatus> report;
    for (const PipelineState& state : io::LockFile::ReadPublishedStates(database.file()))
      report.emplace_back(MakePipelineStatus(state)).running = true;
    if (report.empty()) return SqlTarget::ListPipelines();
    context_.log->Info(info().display_name + " is in use, so only its running pipelines are shown");
    return report;
  }

  std::optional<PipelineState> LockAndLoadState() override {
    std::optional<PipelineState> state = SqlTarget::LockAndLoadState();
    if (state) session_.PublishState(*state);
    return state;
  }

  void CommitUpdate(const StateUpdate& update) override {
    SqlTarget::CommitUpdate(update);
    if (update.pipeline != nullptr) session_.PublishState(*update.pipeline);
  }

 private:
  DuckdbSession& session_;
  const Context context_;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const std::filesystem::path& file,
                                   const StateStoreOptions& options, const Context& context) {
  auto owned = std::make_unique<DuckdbSession>(file, context);
  DuckdbSession& session = *owned;
  return std::make_unique<DuckdbTarget>(std::move(owned), session, options, context);
}

}  // namespace tailrace::duckdb
