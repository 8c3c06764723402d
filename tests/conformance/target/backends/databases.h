#pragma once

#include <libpq-fe.h>

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "common/strings.h"
#include "model/spi/target.h"
#include "sql/state/state_store.h"

namespace tailrace::test {

// The variables that hold the test servers' URLs.
inline constexpr const char* kNewestPostgres = "TAILRACE_TEST_POSTGRES";
inline constexpr const char* kOldestPostgres = "TAILRACE_TEST_POSTGRES_OLDEST";

// Throws if the variable is not set.
std::string GetServerUrl(const char* variable);

// Uses libpq directly, so that results do not depend on product code. Methods throw on failure.
class PostgresClient {
 public:
  explicit PostgresClient(const std::string& url);

  // Returns the first column of the result.
  std::vector<std::string> Query(const std::string& sql);
  // Cast `text` to `type` and return the result of the type's output or send function.
  std::string CastToText(const std::string& type, const std::string& text);
  std::string CastToBinary(const std::string& type, const std::string& text);

 private:
  std::string CastValue(const std::string& type, const std::string& text, int format);
  std::vector<std::string> ReadFirstColumn(PGresult* owned);

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

// An empty database, dropped on destruction. Implement it to add a target to the conformance
// suites.
class TestDatabase {
 public:
  virtual ~TestDatabase() = default;

  virtual std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                             const Context& context) = 0;

  // Execute() and Query() bypass the target. Call Execute() only between the target's transactions.
  virtual void Execute(const std::string& sql) = 0;
  // Returns the first column, which must be text, as of the last commit.
  virtual std::vector<std::string> Query(const std::string& sql) = 0;

  // Returns each row in the line format of rows.h. An empty `table.schema` means the default
  // schema.
  virtual std::vector<std::string> ReadRows(const TableName& table,
                                            const std::vector<std::string>& columns);
  virtual std::vector<std::string> ListTables() { return Query(BuildListTablesSql()); }

  // SQL fragments for ReadRows() and ListTables().
  [[nodiscard]] virtual std::string BuildTextCast(const std::string& column) const {
    return "CAST(" + column + " AS text)";
  }
  [[nodiscard]] virtual std::string BuildConcat(const std::vector<std::string>& texts) const {
    return "array_to_string(ARRAY[" + Join(texts) + "], '|')";
  }
  [[nodiscard]] virtual std::string BuildListTablesSql() const {
    return "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' "
           "AND table_schema NOT IN ('pg_catalog', 'information_schema')";
  }
};

// Creates a database on the server whose URL is in the environment variable `variable`.
std::unique_ptr<TestDatabase> NewMysqlDatabase(const char* variable);

// Creates a schema in the warehouse whose URL is in `variable`. Translates the tests' standard SQL.
std::unique_ptr<TestDatabase> NewWarehouseDatabase(const char* variable);

// Uses the schema of the URL in `variable`, which must be empty. Translates the tests' standard
// SQL.
std::unique_ptr<TestDatabase> NewOdbcDatabase(const char* variable);

struct Backend {
  std::string name;  // Starts with the connector name.
  std::function<std::unique_ptr<TestDatabase>()> create;
  bool is_warehouse = false;
  bool is_odbc = false;

  [[nodiscard]] bool supports_empty_strings() const { return name != "oracle"; }
};

// GetNewestBackends() has one backend per native database connector. GetDatabaseBackends() adds the
// other server versions and the ODBC backends.
std::vector<Backend> GetNewestBackends();
std::vector<Backend> GetDatabaseBackends();
std::vector<Backend> GetWarehouseBackends();
std::vector<Backend> GetAllBackends();

std::string GenerateUniqueName();

// Provides the name suffix of parameterized tests.
void PrintTo(const Backend& backend, std::ostream* out);

}  // namespace tailrace::test
