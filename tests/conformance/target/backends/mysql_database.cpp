#include <fmt/format.h>
#include <mysql.h>

#include <regex>
#include <stdexcept>

#include "conformance/target/backends/databases.h"
#include "connectors/mysql/mysql.h"

namespace tailrace::test {
namespace {

// Runs the suites' standard SQL directly through the client library.
class MysqlDatabase final : public TestDatabase {
 public:
  explicit MysqlDatabase(const char* variable) : url_(GetServerUrl(variable)) {
    const my_bool no = 0;
    mysql_options(handle_.get(), MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &no);
    CheckSuccess(mysql_real_connect(handle_.get(), url_.host.c_str(), url_.user.c_str(), "",
                                    nullptr, url_.port, nullptr,
                                    CLIENT_MULTI_STATEMENTS) != nullptr);
    existing_databases_ = Query("SHOW DATABASES");
    url_.database = GenerateUniqueName();
    Query(fmt::format(
        "SET NAMES utf8mb4, sql_mode = "
        "'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'; CREATE DATABASE {0} "
        "COLLATE {1}; USE {0}",
        url_.database,
        mariadb_connection(handle_.get()) != 0 ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin"));
  }

  // Also drops the schemas that a test created, which are databases in MySQL.
  ~MysqlDatabase() override {
    for (const std::string& name : Query("SHOW DATABASES")) {
      if (std::ranges::count(existing_databases_, name) == 0)
        Query("DROP DATABASE " + QuoteWith(name, '`'));
    }
  }

  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return mysql::OpenTarget(url_, options, context);
  }

  void Execute(const std::string& sql) override {
    static const std::regex text(R"(\btext\b)");
    static const std::regex timestamp(R"(\btimestamp(tz)?\b(?!\())");
    static const std::regex real(R"(\breal\b)");
    Query(std::regex_replace(
        std::regex_replace(std::regex_replace(sql, text, "varchar(200)"), timestamp, "datetime(6)"),
        real, "float"));
  }

  std::vector<std::string> Query(const std::string& sql) override {
    std::vector<std::string> column;
    int status = mysql_query(handle_.get(), sql.c_str());
    for (; status == 0; status = mysql_next_result(handle_.get())) {
      const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result(
          mysql_store_result(handle_.get()), mysql_free_result);
      while (char** row = result ? mysql_fetch_row(result.get()) : nullptr)
        column.emplace_back(row[0], mysql_fetch_lengths(result.get())[0]);
    }
    CheckSuccess(status < 0);
    return column;
  }

  // A number's character set is binary too.
  [[nodiscard]] std::string BuildTextCast(const std::string& column) const override {
    return fmt::format(
        R"(IF(CHARSET({0}) = 'binary' AND COERCIBILITY({0}) = 2, '\x' || lower(hex({0})), CAST({0} AS CHAR)))",
        column);
  }
  [[nodiscard]] std::string BuildConcat(const std::vector<std::string>& texts) const override {
    return "concat_ws('|', " + Join(texts) + ")";
  }
  [[nodiscard]] std::string BuildListTablesSql() const override {
    return "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND "
           "table_schema = database()";
  }

 private:
  void CheckSuccess(bool succeeded) {
    if (!succeeded) throw std::runtime_error(mysql_error(handle_.get()));
  }

  mysql::Url url_;
  std::vector<std::string> existing_databases_;
  std::unique_ptr<MYSQL, decltype(&mysql_close)> handle_{mysql_init(nullptr), mysql_close};
};

}  // namespace

std::unique_ptr<TestDatabase> NewMysqlDatabase(const char* variable) {
  return std::make_unique<MysqlDatabase>(variable);
}

}  // namespace tailrace::test
