#include "conformance/target/backends/databases.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ostream>
#include <random>
#include <stdexcept>

#include "columnar/adbc_session.h"
#include "common/strings.h"
#include "connectors/duckdb/duckdb.h"
#include "connectors/postgres/postgres.h"
#include "connectors/sqlite/sqlite.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

namespace fs = std::filesystem;

class PostgresDatabase final : public TestDatabase {
 public:
  explicit PostgresDatabase(const char* variable) : url_(GetServerUrl(variable)), admin_(url_) {
    admin_.Query("CREATE DATABASE " + name_);
    url_ += (url_.contains('?') ? "&dbname=" : "?dbname=") + name_;
    client_ = std::make_unique<PostgresClient>(url_);
  }

  ~PostgresDatabase() override {
    client_.reset();
    try {
      admin_.Query("DROP DATABASE " + name_ + " WITH (FORCE)");
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it goes with its server.
    }
  }

  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return postgres::OpenTarget(postgres::Url(url_), options, context);
  }

  void Execute(const std::string& sql) override { client_->Query(sql); }
  std::vector<std::string> Query(const std::string& sql) override { return client_->Query(sql); }

 private:
  std::string name_ = GenerateUniqueName();
  std::string url_;
  PostgresClient admin_;
  std::unique_ptr<PostgresClient> client_;
};

class TemporaryDirectory {
 public:
  TemporaryDirectory() { fs::create_directory(path_); }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  const fs::path path_ = fs::temp_directory_path() / GenerateUniqueName();
};

class DuckdbDatabase final : public TestDatabase {
 public:
  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return duckdb::OpenTarget(file_, options, context);
  }

  void Execute(const std::string& sql) override {
    Attach(file_, "");
    session_.Execute(sql);
    Detach();
  }

  // Queries a copy of the file, which the target may have open. The copy equals the state after a
  // crash.
  std::vector<std::string> Query(const std::string& sql) override {
    const std::string copy = directory_.path() / "copy.duckdb";
    for (const char* suffix : {"", ".wal"}) {
      fs::remove(copy + suffix);
      if (fs::exists(file_ + suffix)) fs::copy_file(file_ + suffix, copy + suffix);
    }
    Attach(copy, fs::exists(copy) ? "(READ_ONLY)" : "");
    std::vector<std::string> column;
    for (const auto& row : session_.Query(sql)) column.push_back(row[0]);
    Detach();
    return column;
  }

 private:
  void Attach(const std::string& file, const char* options) {
    session_.Execute(
        fmt::format("ATTACH {} AS tested {}; USE tested", QuoteWith(file, '\''), options));
  }

  void Detach() { session_.Execute("USE memory; DETACH tested"); }

  TemporaryDirectory directory_;
  std::string file_ = directory_.path() / "target.duckdb";
  io::AdbcSession session_{{{"driver", "duckdb"},
                            {"entrypoint", "duckdb_adbc_init"},
                            {"autoinstall_known_extensions", "false"},
                            {"autoload_known_extensions", "false"}}};
};

class SqliteDatabase final : public TestDatabase {
 public:
  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return sqlite::OpenTarget(file_, options, context);
  }

  void Execute(const std::string& sql) override { Query(sql); }

  std::vector<std::string> Query(const std::string& sql) override {
    sqlite3* opened = nullptr;
    sqlite3_open(file_.c_str(), &opened);
    const std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle(opened, sqlite3_close);
    std::vector<std::string> column;
    const auto append_value = [](void* into, int /*count*/, char** values, char** /*names*/) {
      static_cast<std::vector<std::string>*>(into)->emplace_back(values[0]);
      return 0;
    };
    if (sqlite3_exec(opened, sql.c_str(), append_value, &column, nullptr) != SQLITE_OK)
      throw std::runtime_error(sqlite3_errmsg(opened));
    return column;
  }

  [[nodiscard]] std::string BuildTextCast(const std::string& column) const override {
    return fmt::format(
        R"(CASE typeof({0}) WHEN 'blob' THEN '\x' || lower(hex({0})) ELSE CAST({0} AS text) END)",
        column);
  }

  [[nodiscard]] std::string BuildConcat(const std::vector<std::string>& texts) const override {
    return "(SELECT group_concat(column1, '|') FROM (VALUES (" + Join(texts, "), (") + ")))";
  }

  [[nodiscard]] std::string BuildListTablesSql() const override {
    return "SELECT name FROM sqlite_schema WHERE type = 'table'";
  }

 private:
  TemporaryDirectory directory_;
  std::string file_ = directory_.path() / "target.sqlite";
};

}  // namespace

std::string GenerateUniqueName() {
  return fmt::format("tailrace_test_{:08x}", std::random_device()());
}

std::vector<std::string> TestDatabase::ReadRows(const TableName& table,
                                                const std::vector<std::string>& columns) {
  std::vector<std::string> texts;
  texts.reserve(columns.size());
  for (const std::string& column : columns) {
    std::string text = BuildTextCast(QuoteWith(column, '"'));
    if (column == "_tailrace_deleted")
      text = fmt::format("CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END", column);
    texts.push_back(fmt::format("coalesce({}, '{}')", text, kNull));
  }
  const std::string schema = table.schema.empty() ? "" : QuoteWith(table.schema, '"') + ".";
  return Query(
      fmt::format("SELECT {} FROM {}{}", BuildConcat(texts), schema, QuoteWith(table.table, '"')));
}

std::string GetServerUrl(const char* variable) {
  const char* url = std::getenv(variable);
  if (url != nullptr) return url;
  throw std::runtime_error(fmt::format(
      "{} is not set; use ./dev run python -m harness.with_servers build/bin/tailrace_tests",
      variable));
}

PostgresClient::PostgresClient(const std::string& url)
    : connection_(PQconnectdb(url.c_str()), PQfinish) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) {
    throw std::runtime_error(PQerrorMessage(connection_.get()));
  }
  Query(
      "SET client_min_messages = 'warning'; SET client_encoding = 'UTF8'; SET TimeZone = 'UTC'; "
      "SET DateStyle = 'ISO'; "
      "SET IntervalStyle = 'postgres'; SET lc_monetary = 'C'; SET bytea_output = 'hex'");
}

std::vector<std::string> PostgresClient::Query(const std::string& sql) {
  return ReadFirstColumn(PQexec(connection_.get(), sql.c_str()));
}

std::string PostgresClient::CastToText(const std::string& type, const std::string& text) {
  return CastValue(type, text, 0);
}

std::string PostgresClient::CastToBinary(const std::string& type, const std::string& text) {
  return CastValue(type, text, 1);
}

std::string PostgresClient::CastValue(const std::string& type, const std::string& text,
                                      int format) {
  const char* value = text.c_str();
  return ReadFirstColumn(PQexecParams(connection_.get(), ("SELECT $1::" + type).c_str(), 1, nullptr,
                                      &value, nullptr, nullptr, format))
      .at(0);
}

std::vector<std::string> PostgresClient::ReadFirstColumn(PGresult* owned) {
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(owned, PQclear);
  if (PQresultStatus(owned) != PGRES_TUPLES_OK && PQresultStatus(owned) != PGRES_COMMAND_OK) {
    throw std::runtime_error(PQerrorMessage(connection_.get()));
  }
  std::vector<std::string> column;
  column.reserve(PQntuples(owned));
  for (int row = 0; row < PQntuples(owned); ++row) {
    column.emplace_back(PQgetvalue(owned, row, 0), PQgetlength(owned, row, 0));
  }
  return column;
}

std::vector<Backend> GetNewestBackends() {
  return {{"postgres", [] { return std::make_unique<PostgresDatabase>(kNewestPostgres); }},
          {"mysql_mariadb", [] { return NewMysqlDatabase("TAILRACE_TEST_MARIADB"); }},
          {"duckdb", [] { return std::make_unique<DuckdbDatabase>(); }},
          {"sqlite", [] { return std::make_unique<SqliteDatabase>(); }}};
}

std::vector<Backend> GetDatabaseBackends() {
  std::vector<Backend> backends = GetNewestBackends();
  backends.push_back(
      {"postgres_oldest", [] { return std::make_unique<PostgresDatabase>(kOldestPostgres); }});
  backends.push_back({"mysql_8", [] { return NewMysqlDatabase("TAILRACE_TEST_MYSQL8"); }});
  backends.push_back({"mysql_9", [] { return NewMysqlDatabase("TAILRACE_TEST_MYSQL9"); }});
  for (const char* name :
       {"odbc_postgres", "odbc_mariadb", "sqlserver", "oracle", "db2i", "teradata"}) {
    const std::string variable = "TAILRACE_TEST_" + absl::AsciiStrToUpper(name);
    backends.push_back({.name = name,
                        .create = [variable] { return NewOdbcDatabase(variable.c_str()); },
                        .is_odbc = true});
  }
  return backends;
}

std::vector<Backend> GetWarehouseBackends() {
  const auto make_backend = [](const char* name, const char* variable) {
    return Backend{name, [variable] { return NewWarehouseDatabase(variable); }, true};
  };
  return {make_backend("snowflake", "TAILRACE_TEST_SNOWFLAKE"),
          make_backend("bigquery", "TAILRACE_TEST_BIGQUERY"),
          make_backend("databricks", "TAILRACE_TEST_DATABRICKS"),
          make_backend("databricks_steps", "TAILRACE_TEST_DATABRICKS_STEPS")};
}

std::vector<Backend> GetAllBackends() {
  std::vector<Backend> backends = GetDatabaseBackends();
  std::ranges::copy(GetWarehouseBackends(), std::back_inserter(backends));
  return backends;
}

void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

}  // namespace tailrace::test
