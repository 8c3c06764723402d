#include "connectors/databricks/databricks.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "common/bytes.h"
#include "common/random_id.h"
#include "common/strings.h"
#include "common/uri.h"
#include "connectors/databricks/credentials.h"
#include "connectors/databricks/statements.h"
#include "warehouse/url.h"

namespace tailrace::databricks {
namespace {

using warehouse::ApplyStatement;
using warehouse::CommitResult;
using warehouse::FetchAllRows;
using warehouse::GetJsonText;
using warehouse::Idempotency;

constexpr const char* kUnityCatalogPath = "/api/2.1/unity-catalog";
constexpr const char* kFilesPath = "/api/2.0/fs/files";

std::string GetBaseUrl(const warehouse::Url& url) {
  return url.endpoint.empty() ? "https://" + url.host : url.endpoint;
}

// Returns the volume's catalog, schema and name.
std::vector<std::string> GetVolumeNameParts(const warehouse::Url& url) {
  std::vector<std::string> parts = Split(url.GetOption("volume"), '.');
  if (parts.size() < 3)
    parts.insert(parts.begin(), url.path.begin(), url.path.end() + 1 - std::ssize(parts));
  return parts;
}

class Databricks final : public warehouse::Warehouse {
 public:
  Databricks(const warehouse::Url& url, const Context& context)
      : Warehouse({.instance = Lowercase(fmt::format("databricks/{}/{}", url.host, url.path[0])),
                   .display_name = url.display,
                   .default_schema = url.path[1],
                   .case_sensitive = false},
                  // An atomic block may read or write 100 tables, and write each 100 times.
                  {.tables = 48, .bytes = size_t{8} << 20, .steps = 96}, CreateDialect(url.path[0]),
                  context),
        catalog_(url.path[0]),
        rest_({"Databricks", GetBaseUrl(url), MakeAuthenticator(GetBaseUrl(url), this->context()),
               kCredentialsHint},
              this->context()),
        statements_(rest_, url.GetOption("warehouse"), this->context()),
        use_transactions_(url.GetOption("transactions") != "no") {
    for (const std::string& part : GetVolumeNameParts(url)) {
      directory_ += "/" + part;
      encoded_directory_ += "/" + PercentEncode(part);
    }
    directory_ += "/tailrace";
    encoded_directory_ += "/tailrace";
    const std::string volume = Join(GetVolumeNameParts(url), ".");
    if (rest_.Find(fmt::format("{}/volumes/{}", kUnityCatalogPath, PercentEncode(volume)))) return;
    ThrowIfAnyError(
        {{.message = "there is no volume " + volume,
          .hint = "create it with CREATE VOLUME, or name another with volume= in the URL"}});
  }

  warehouse::Cursor Select(const std::string& sql) override {
    return statements_.Run(sql, /*large=*/true, Idempotency::kIdempotent);
  }
  sql::TextRows Query(const std::string& sql) override {
    return FetchAllRows(statements_.Run(sql, /*large=*/false, Idempotency::kIdempotent));
  }
  int64_t Execute(const std::string& sql) override {
    const warehouse::Cursor next =
        statements_.Run(sql, /*large=*/false, Idempotency::kNonIdempotent);
    warehouse::TextRow row;
    return next(row) && !row.empty() ? ToNumber<int64_t>(row[0].value_or("")).value_or(0) : 0;
  }

  // Only a CREATE TABLE attempt shows whether the workspace supports catalog-managed commits, which
  // transactions require.
  void ExecuteDdl(const std::string& sql) override {
    has_transactions_.clear();
    const size_t end = sql.rfind(kLastProperty);
    if (!use_transactions_ || !sql.starts_with("CREATE TABLE") || end == std::string::npos)
      return Warehouse::ExecuteDdl(sql);
    try {
      Execute(std::string(sql).insert(end, "'delta.feature.catalogManaged' = 'supported', "));
    } catch (const StatementFailedError& failure) {
      Execute(sql);
      use_transactions_ = false;
      context().log->Info("new tables are created without transactions, since " +
                          failure.diagnostics()[0].message);
    }
  }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    for (const Json& table : rest_.List(
             fmt::format("{}/tables?catalog_name={}&schema_name={}&omit_columns=true&max_results=0",
                         kUnityCatalogPath, PercentEncode(catalog_), PercentEncode(schema)),
             "tables", "/next_page_token", "page_token"))
      names.push_back(GetJsonText(table, "/name"));
    return names;
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    std::optional<Json> found = rest_.Find(BuildResourcePath(name));
    if (!found) return std::nullopt;
    has_transactions_[name] =
        GetJsonText(*found, "/properties/delta.feature.catalogManaged") == "supported";
    const std::string kind = GetJsonText(*found, "/table_type");
    sql::TargetTable table =
        MakeTableDescription(name, kind == "MANAGED" || kind == "EXTERNAL" ? "" : kind);
    for (const Json& column : (*found)["columns"]) {
      const Json field =
          Json::parse(GetJsonText(column, "/type_json"), nullptr, /*allow_exceptions=*/false);
      const auto has_metadata = [&](const std::string& name) {
        return !GetJsonText(field, ("/metadata/" + name).c_str()).empty();
      };
      const std::string name = GetJsonText(column, "/name");
      std::string default_sql = has_metadata("CURRENT_DEFAULT") ? "DEFAULT" : "NULL";
      if (has_metadata("delta.identity.start")) default_sql = "t." + dialect().Quote(name);
      table.columns.push_back({.name = name,
                               .type = dialect().ParseType(GetJsonText(column, "/type_text")),
                               .not_null = GetJsonText(column, "/nullable") == "false",
                               .has_default = default_sql != "NULL",
                               .generated = has_metadata("delta.generationExpression"),
                               .default_sql = default_sql});
    }
    return table;
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    const std::string path =
        fmt::format("{}/schemas/{}", kUnityCatalogPath, PercentEncode(catalog_ + "." + name));
    return {.exists = rest_.Find(path).has_value()};
  }

  bool HasTransactions(const TableName& table) override {
    if (!has_transactions_.contains(table) && !Describe(table)) return use_transactions_;
    return has_transactions_[table];
  }

  CommitResult ExecuteTransaction(const warehouse::CompareAndSet& compare_and_set,
                                  std::span<const ApplyStatement> steps) override {
    const auto signal = [](const std::string& condition, const std::string& text) {
      return fmt::format(
          "IF {} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'tailrace: {}.'; END IF;\n",
          condition, text);
    };
    std::string block = fmt::format("BEGIN ATOMIC\n{}{};\n",
                                    signal("NOT EXISTS (" + compare_and_set.query + ")", "stale"),
                                    compare_and_set.update);
    for (const ApplyStatement& step : steps) {
      block += step.failure.empty()
                   ? step.sql + ";\n"
                   : signal("EXISTS (" + step.sql + ")", std::to_string(&step - steps.data()));
    }
    try {
      Execute(block + "END");
      return CommitResult::kCommitted;
    } catch (const StatementFailedError& failure) {
      if (failure.sqlstate == "0A000" || failure.sqlstate == "42601") {
        context().log->Info("commits are applied in steps from now on, since " +
                            failure.diagnostics()[0].message);
        return CommitResult::kUnsupported;
      }
      if (failure.sqlstate != "45000") throw;
      for (const ApplyStatement& step : steps) {
        if (failure.message.contains(fmt::format("tailrace: {}.", &step - steps.data())))
          throw MakeValidationError(step);
      }
      return CommitResult::kStale;
    }
  }

  int64_t LoadFiles(const warehouse::StagingTable& table, std::span<const FileHandle> files,
                    bool replaces) override {
    const std::string name = dialect().QuoteTable(table.name);
    if (!staging_tables_.contains(table.name)) {
      ExecuteDdl(fmt::format("CREATE TABLE {} ({}){}", name, FormatStagingColumns(table),
                             dialect().BuildTableOptions({})));
      staging_tables_.insert(table.name);
    }
    // Spark skips a file whose name starts with an underscore.
    const std::string stem = fmt::format("/{}-{}-", table.name.table.substr(1), GenerateRandomId());
    const auto path = [&](size_t index) {
      return fmt::format("{}{}{}.parquet", encoded_directory_, stem, index);
    };
    for (size_t index = 0; index < files.size(); ++index)
      UploadFile(path(index), {.file = &files[index]});
    context().failpoint("after-stage");
    // With rescued data disabled, a value of the wrong type raises an error instead of becoming
    // NULL.
    const int64_t rows = Execute(
        fmt::format("INSERT {} {} SELECT * FROM read_files({}, format => 'parquet', schema => {}, "
                    "schemaEvolutionMode => 'none', datetimeRebaseMode => 'CORRECTED')",
                    replaces ? "OVERWRITE" : "INTO", name,
                    dialect().QuoteLiteral(directory_ + stem + "*.parquet"),
                    dialect().QuoteLiteral(FormatStagingColumns(table))));
    for (size_t index = 0; index < files.size(); ++index) rest_.Remove(kFilesPath + path(index));
    return rows;
  }

  void DropTemporaryTable(const TableName& table) override {
    rest_.Remove(BuildResourcePath(table));
  }

  void RemoveFiles(const std::function<bool(const std::string&)>& should_remove) override {
    for (const Json& file : rest_.List("/api/2.0/fs/directories" + encoded_directory_, "contents",
                                       "/next_page_token", "page_token")) {
      const std::string name = GetJsonText(file, "/name");
      if (should_remove("_" + name))
        rest_.Remove(kFilesPath + encoded_directory_ + "/" + PercentEncode(name));
    }
  }

  void PutNote(const TableName& table, const std::string& text) override {
    UploadFile(BuildPositionFilePath(table), {.body = text});
  }

  std::string GetNote(const TableName& table) override {
    const io::HttpResponse response =
        rest_.Send({"GET", kFilesPath + BuildPositionFilePath(table)});
    if (response.status == 404) return "";
    rest_.CheckResponse(response);
    return response.body;
  }

  void RemoveNote(const TableName& table) override {
    rest_.Remove(kFilesPath + BuildPositionFilePath(table));
  }

 private:
  [[nodiscard]] std::string BuildResourcePath(const TableName& table) const {
    return fmt::format("{}/tables/{}", kUnityCatalogPath,
                       PercentEncode(catalog_ + "." + table.ToString()));
  }

  [[nodiscard]] std::string BuildPositionFilePath(const TableName& table) const {
    return fmt::format("{}/position-{:016x}", encoded_directory_,
                       StableHash(Lowercase(catalog_ + "." + table.ToString())));
  }

  void UploadFile(const std::string& path, io::HttpRequest request) {
    request.method = "PUT";
    request.url = kFilesPath + path + "?overwrite=true";
    request.headers = {"Content-Type: application/octet-stream"};
    rest_.CheckResponse(rest_.Send(std::move(request)));
  }

  const std::string catalog_;
  warehouse::RestClient rest_;
  StatementClient statements_;
  std::string directory_ = "/Volumes";
  std::string encoded_directory_ = directory_;
  bool use_transactions_;
  std::map<TableName, bool> has_transactions_;
  std::set<TableName> staging_tables_;
};

}  // namespace

warehouse::WarehouseFactory MakeFactory(const std::string& text) {
  const warehouse::UrlSyntax syntax{
      .scheme = "databricks://",
      .usage = "HOST/CATALOG/SCHEMA?warehouse=ID&volume=NAME",
      .has_user = false,
      .path_parts = 2,
      .options = {"warehouse", "volume", "transactions"},
      .secrets = "DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET"};
  const warehouse::Url url(text, syntax);
  if (url.GetOption("warehouse").empty() || url.GetOption("volume").empty())
    throw syntax.MakeError("needs both a warehouse and a volume");
  if (GetVolumeNameParts(url).size() != 3)
    throw syntax.MakeError("has an invalid volume",
                           "specify NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME");
  if (const std::string value = url.GetOption("transactions"); !value.empty() && value != "no")
    throw syntax.MakeError("has an invalid value for transactions",
                           "specify no, or remove the parameter");
  return [url](const Context& context) { return std::make_unique<Databricks>(url, context); };
}

}  // namespace tailrace::databricks
