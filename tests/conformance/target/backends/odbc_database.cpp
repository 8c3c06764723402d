#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <regex>
#include <stdexcept>

#include "app/environment.h"
#include "conformance/target/backends/databases.h"
#include "conformance/target/odbc_vendors.h"
#include "odbc/catalog.h"
#include "odbc/odbc.h"
#include "odbc/values.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

// Uses the URL's schema, because not every user can create one, and reads through the connector.
// The end-to-end tests query the servers without the ODBC drivers.
class OdbcDatabase final : public TestDatabase {
 public:
  explicit OdbcDatabase(const odbc::Url& url)
      : connection_(url, odbc::ConnectionRole::kTarget, {.log = &log_}),
        server_(odbc::VerifyValueRoundTrip(connection_)),
        dialect_(*server_.dialect),
        catalog_(connection_, dialect_) {
    if (!ListStoredTables(server_.default_schema).empty())
      throw std::runtime_error(url.ToDisplayString() +
                               " has tables, and the tests drop all that they find");
  }

  ~OdbcDatabase() override {
    // Two passes: a referenced table cannot be dropped before the tables that reference it.
    for (int pass = 0; pass < 2; ++pass) {
      for (const std::string& schema : {server_.default_schema, std::string("new schema")}) {
        for (const TableName& name : ListStoredTables(schema)) DropRelation(name);
      }
    }
  }

  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return odbc::OpenTarget(connection_.url(), options, context);
  }

  void Execute(const std::string& sql) override {
    for (const std::string& statement : Split(sql, ';'))
      ExecuteStatement(std::string(absl::StripAsciiWhitespace(statement)));
  }

  std::vector<std::string> Query(const std::string& sql) override {
    std::vector<std::string> column;
    for (const auto& row : connection_.Query(TranslateSql(sql))) column.push_back(row[0]);
    return column;
  }

  std::vector<std::string> ReadRows(const TableName& name,
                                    const std::vector<std::string>& columns) override {
    odbc::Relation relation = FindRelation(name).value();
    std::vector<std::string> items;
    std::vector<Type> types;
    for (const std::string& column : columns) {
      const auto found =
          std::ranges::find(relation.table.columns, Lowercase(column),
                            [](const sql::TargetColumn& c) { return Lowercase(c.name); });
      types.push_back(found->type);
      items.push_back(dialect_.types().BuildTextExpression(
          dialect_.Quote(column), dialect_.types().GetColumnType(found->type.native)));
    }
    odbc::Cursor cursor(connection_,
                        fmt::format("SELECT {} FROM {}", Join(items), relation.table.own_rows));
    std::vector<std::string> lines;
    while (cursor.Next()) {
      std::vector<std::string> texts(columns.size());
      for (size_t index = 0; index < texts.size(); ++index) {
        std::string cell;
        std::string scratch;
        if (!odbc::ReadCell(cursor, index, types[index], dialect_.types(), cell)) {
          texts[index] = kNull;
        } else if (columns[index] == "_tailrace_deleted" && types[index].kind != TypeKind::kBool) {
          texts[index] = cell == "1" ? "true" : "false";
        } else {
          AppendText(texts[index], odbc::GetCellCodec().Decode(cell, types[index], scratch),
                     types[index].kind);
        }
      }
      lines.push_back(Join(texts, "|"));
    }
    return lines;
  }

  std::vector<std::string> ListTables() override {
    std::vector<std::string> names;
    for (const TableName& name : ListStoredTables(server_.default_schema)) {
      if (!Lowercase(name.table).starts_with("_tailrace_stage_"))
        names.push_back(dialect_.ToDisplayName(name.table));
    }
    return names;
  }

 private:
  std::vector<TableName> ListStoredTables(const std::string& schema) {
    return catalog_.FindTablesByPrefix({dialect_.ToCatalogName(schema), ""});
  }

  std::optional<odbc::Relation> FindRelation(const TableName& name) {
    return catalog_.FindRelation(
        {dialect_.ToCatalogName(name.schema.empty() ? server_.default_schema : name.schema),
         dialect_.ToCatalogName(name.table)});
  }

  bool TableExists(const std::string& table) {
    return !catalog_
                .FindTablesByName(
                    {dialect_.ToCatalogName(server_.default_schema), dialect_.ToCatalogName(table)})
                .empty();
  }

  void DropRelation(const TableName& name) {
    for (const char* kind : {"DROP TABLE ", "DROP VIEW "}) {
      try {
        connection_.Execute(kind + dialect_.QuoteTable(name));
        return;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next test fails if it stays.
      }
    }
  }

  // Emulates the syntax in the suites' SQL that some of these databases do not support.
  void ExecuteStatement(const std::string& sql) {
    static const std::regex guarded(R"((DROP|CREATE) TABLE IF (NOT )?EXISTS ((\w+).*))");
    static const std::regex copied(R"(CREATE TABLE (\w+) AS (SELECT \* FROM (\w+)))");
    static const std::regex rows(R"((.* VALUES )(\(.*?\)), (\(.*))");
    if (std::smatch found; std::regex_match(sql, found, guarded)) {
      if (TableExists(found[4]) != found[2].matched) ExecuteStatement(found.format("$1 TABLE $3"));
    } else if (std::regex_match(sql, found, copied)) {
      std::vector<std::string> columns;
      const odbc::Relation original = FindRelation({"", found[3]}).value();
      columns.reserve(original.table.columns.size());
      for (const sql::TargetColumn& column : original.table.columns)
        columns.push_back(dialect_.Quote(column.name) + " " + column.type.native);
      connection_.Execute(
          fmt::format("{} ({})", TranslateSql(found.format("CREATE TABLE $1")), Join(columns)));
      ExecuteStatement(found.format("INSERT INTO $1 $2"));
    } else if (std::regex_match(sql, found, rows)) {
      ExecuteStatement(found.format("$1$2"));
      ExecuteStatement(found.format("$1$3"));
    } else {
      connection_.Execute(TranslateSql(sql) + (sql.starts_with("CREATE VIEW")
                                                   ? dialect_.features().dummy_from_clause
                                                   : ""));
    }
  }

  [[nodiscard]] std::string TranslateSql(std::string sql) const {
    const auto replace = [&](const std::string& pattern, const std::string& replacement) {
      sql = std::regex_replace(sql, std::regex(pattern), replacement);
    };
    const std::vector<std::pair<const char*, Type>> types{
        {"text", {.size = 200}},
        {"integer", MakeIntegerType()},
        {"bigint", MakeIntegerType(64)},
        {"boolean", {.kind = TypeKind::kBool}},
        {"date", {.kind = TypeKind::kDate}},
        {"timestamptz", {.kind = TypeKind::kTimestampTz, .scale = 6}}};
    for (const auto& [name, type] : types)
      replace(fmt::format(R"(\b{}\b)", name), dialect_.types().MapType(type));
    for (const char* name :
         {"_tailrace_pipelines", "_tailrace_deleted", "_tailrace_loaded_at", "name", "definition"})
      replace(fmt::format(R"(\b{}\b)", name), dialect_.Quote(name));
    replace(R"((TABLE|VIEW|INTO|FROM|UPDATE|REFERENCES) ([a-z"]))",
            "$1 " + dialect_.QuoteSchema(server_.default_schema) + ".$2");
    replace(R"(\btrue\b)", sql::kTrueCondition);
    replace("CREATE TABLE", dialect_.features().create_table);
    if (!dialect_.features().nullable_keys)
      replace(R"( (PRIMARY KEY|UNIQUE)(?! \())", " NOT NULL$&");
    return sql;
  }

  RecordingLogger log_;
  odbc::Connection connection_;
  const odbc::ServerInfo server_;
  const odbc::Dialect& dialect_;
  odbc::Catalog catalog_;
};

}  // namespace

std::unique_ptr<TestDatabase> NewOdbcDatabase(const char* variable) {
  app::PrepareLibraries();
  return std::make_unique<OdbcDatabase>(ParseOdbcUrl(GetServerUrl(variable)));
}

}  // namespace tailrace::test
