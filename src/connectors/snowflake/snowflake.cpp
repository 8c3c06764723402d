#include "connectors/snowflake/snowflake.h"

#include <fmt/format.h>

#include <set>

#include "common/random_id.h"
#include "common/strings.h"
#include "connectors/snowflake/connection.h"

namespace tailrace::snowflake {
namespace {

using warehouse::CommitResult;

constexpr const char* kStage = "_TAILRACE_FILES";

class Snowflake final : public warehouse::Warehouse {
 public:
  Snowflake(const warehouse::Url& url, const Context& context)
      : Warehouse({.instance = Lowercase(fmt::format("snowflake/{}/{}", url.host, url.path[0])),
                   .display_name = url.display,
                   .default_schema = url.path[1],
                   .case_sensitive = false},
                  {.statements_per_load = 3, .statements_per_commit = 3}, CreateDialect(), context),
        connection_(url, this->context()) {
    try {
      Execute("USE DATABASE " + dialect().Quote(url.path[0]));
    } catch (const ObjectNotFoundError&) {
      ThrowIfAnyError(
          {{.message = fmt::format("there is no database {} that the role may use", url.path[0]),
            .hint = "create the database, and grant USAGE on it"}});
    }
  }

  warehouse::Cursor Select(const std::string& sql) override { return connection_.Select(sql); }
  int64_t Execute(const std::string& sql) override { return connection_.Execute(sql); }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    for (const auto& row : Query("SELECT table_name " + BuildSchemaFromClause(schema) +
                                 " AND table_type = 'BASE TABLE'"))
      names.push_back(ToDisplayName(row[0]));
    return names;
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    const sql::TextRows kind = Query("SELECT table_type " + BuildTableFromClause(name));
    if (kind.empty()) return std::nullopt;
    sql::TargetTable table =
        MakeTableDescription(name, kind[0][0] == "BASE TABLE" ? "" : kind[0][0]);
    for (const auto& row : Query("DESCRIBE TABLE " + table.own_rows)) AddColumn(row, table);
    return table;
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    if (!schemas_.contains(name) &&
        Query("SELECT 1 FROM information_schema.schemata WHERE schema_name = " +
              FormatCatalogNameLiteral(name))
            .empty())
      return {};
    schemas_.insert(name);
    return {.exists = true};
  }

  // A statement that fails leaves the transaction open.
  CommitResult ExecuteTransaction(const warehouse::CompareAndSet& compare_and_set,
                                  std::span<const warehouse::ApplyStatement> steps) override {
    try {
      Execute("BEGIN");
      // Runs first, since its lock blocks any other writer.
      if (Execute(compare_and_set.update) != 1) {
        Execute("ROLLBACK");
        return CommitResult::kStale;
      }
      for (const warehouse::ApplyStatement& step : steps) ExecuteStatement(step);
      Execute("COMMIT");
    } catch (const Error&) {
      connection_.RollBack();
      throw;
    }
    return CommitResult::kCommitted;
  }

  // The staging tables and the stage are temporary, so they are dropped however the session ends.
  int64_t LoadFiles(const warehouse::StagingTable& table, std::span<const FileHandle> files,
                    bool replaces) override {
    const std::string name = dialect().QuoteTable(table.name);
    const std::string stage = dialect().QuoteSchema(table.name.schema) + "." + kStage;
    if (!staging_tables_.contains(table.name)) {
      if (!std::exchange(has_stage_, true))
        Execute("CREATE TEMPORARY STAGE IF NOT EXISTS " + stage);
      Execute(fmt::format("CREATE TEMPORARY TABLE {} ({})", name, FormatStagingColumns(table)));
      staging_tables_.insert(table.name);
    } else if (replaces) {
      Execute("TRUNCATE TABLE " + name);
    }
    const std::string stage_path = fmt::format("@{}/{}/", stage, GenerateRandomId());
    std::vector<std::string> names;
    for (const FileHandle& file : files) {
      Execute(fmt::format("PUT 'file://{}' {} AUTO_COMPRESS = FALSE OVERWRITE = TRUE",
                          file.proc_path(), stage_path));
      names.push_back(fmt::format("'{}'", file.get()));
    }
    context().failpoint("after-stage");
    const auto items = MapToVector(table.fields, [](const columnar::Field& field) {
      return fmt::format("$1:\"{}\"::{}", field.name, field.type.native);
    });
    int64_t rows = 0;
    for (const auto& row : Query(fmt::format(
             "COPY INTO {} FROM (SELECT {} FROM {}) FILES = ({}) FILE_FORMAT = (TYPE = PARQUET "
             "USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()) FORCE = TRUE PURGE = "
             "TRUE",
             name, Join(items), stage_path, Join(names))))
      rows += row.size() > 3 ? ToNumber<int64_t>(row[3]).value_or(0) : 0;
    return rows;
  }

  void DropTemporaryTable(const TableName& table) override {
    staging_tables_.erase(table);
    Execute("DROP TABLE IF EXISTS " + dialect().QuoteTable(table));
  }

  void PutNote(const TableName& table, const std::string& text) override {
    Execute(fmt::format("COMMENT ON TABLE {} IS {}", dialect().QuoteTable(table),
                        dialect().QuoteLiteral(text)));
  }

  std::string GetNote(const TableName& table) override {
    const sql::TextRows rows = Query("SELECT comment " + BuildTableFromClause(table));
    return rows.empty() ? "" : rows[0][0];
  }

 private:
  [[nodiscard]] std::string FormatCatalogNameLiteral(const std::string& name) const {
    return dialect().QuoteLiteral(ToCatalogName(name));
  }
  [[nodiscard]] std::string BuildSchemaFromClause(const std::string& schema) const {
    return "FROM information_schema.tables WHERE table_schema = " +
           FormatCatalogNameLiteral(schema);
  }
  [[nodiscard]] std::string BuildTableFromClause(const TableName& table) const {
    return BuildSchemaFromClause(table.schema) +
           " AND table_name = " + FormatCatalogNameLiteral(table.table);
  }

  // `row` is a result row of DESCRIBE TABLE.
  void AddColumn(const std::vector<std::string>& row, sql::TargetTable& table) const {
    const std::string& name = row.at(0);
    if (ToCatalogName(name) != name) {
      table.diagnostics.push_back(
          {.message = fmt::format("the target's column \"{}\" is not in uppercase", name),
           .hint = fmt::format("ALTER TABLE {} RENAME COLUMN \"{}\" TO {}", table.own_rows, name,
                               dialect().Quote(name))});
    }
    const std::string& column_default = row.at(4);
    std::string default_sql = column_default.empty() ? "NULL" : column_default;
    if (column_default.starts_with("IDENTITY")) default_sql = "t." + dialect().Quote(name);
    table.columns.push_back({.name = ToDisplayName(name),
                             .type = dialect().ParseType(row[1]),
                             .not_null = row[3] == "N",
                             .has_default = !column_default.empty(),
                             .generated = row[2] == "VIRTUAL",
                             .default_sql = default_sql});
  }

  Connection connection_;
  std::set<std::string> schemas_;
  std::set<TableName> staging_tables_;
  bool has_stage_ = false;
};

}  // namespace

warehouse::WarehouseFactory MakeFactory(const std::string& text) {
  const warehouse::UrlSyntax syntax{
      .scheme = "snowflake://",
      .usage = "USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME&private_key_file=PATH",
      .has_user = true,
      .path_parts = 2,
      .options = {"warehouse", "role", "private_key_file", "token_file", "authenticator"},
      .secrets = "private_key_file=PATH, token_file=PATH or SNOWFLAKE_TOKEN"};
  const warehouse::Url url(text, syntax);
  if (const std::string kind = url.GetOption("authenticator"); !kind.empty() && kind != "oauth")
    throw syntax.MakeError(
        "has an unknown authenticator",
        "specify oauth, or remove the parameter to use a key or a programmatic access token");
  return [url](const Context& context) { return std::make_unique<Snowflake>(url, context); };
}

}  // namespace tailrace::snowflake
