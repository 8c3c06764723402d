#include "connectors/bigquery/bigquery.h"

#include <fmt/format.h>

#include <map>
#include <regex>

#include "common/random_id.h"
#include "common/strings.h"
#include "common/uri.h"
#include "connectors/bigquery/credentials.h"
#include "connectors/bigquery/jobs.h"
#include "stores/location.h"
#include "warehouse/url.h"

namespace tailrace::bigquery {
namespace {

using warehouse::ApplyStatement;
using warehouse::CommitResult;
using warehouse::GetJsonInteger;
using warehouse::GetJsonText;

constexpr int kDailyLoadQuota = 1500;
constexpr size_t kMaxCleanupFiles = 100'000;

// Returns the SQL type name of a `field` in the API's table schema.
std::string GetNativeTypeName(const Json& field) {
  static const std::map<std::string, std::string> names = {
      {"INTEGER", "INT64"}, {"FLOAT", "FLOAT64"}, {"BOOLEAN", "BOOL"}, {"RECORD", "STRUCT"}};
  std::string name = GetJsonText(field, "/type");
  if (names.contains(name)) name = names.at(name);
  if (GetJsonText(field, "/mode") == "REPEATED") return "ARRAY<" + name + ">";
  if (field.contains("maxLength"))
    return fmt::format("{}({})", name, GetJsonText(field, "/maxLength"));
  if (!field.contains("precision")) return name;
  return fmt::format("{}({},{})", name, GetJsonText(field, "/precision"),
                     GetJsonInteger(field, "/scale"));
}

class Bigquery final : public warehouse::Warehouse {
 public:
  Bigquery(const warehouse::Url& url, std::optional<stores::Location> bucket,
           const Context& context)
      : Warehouse({.instance = "bigquery/" + url.host,
                   .display_name = url.display,
                   .default_schema = url.path[0]},
                  // A script may have 1,024,000 characters, including the commit record.
                  {.tables = 100,
                   .bytes = 700'000,
                   .loads = kDailyLoadQuota - 100,
                   .statements_per_commit = 4},
                  CreateDialect(url.host), context),
        project_(url.host),
        rest_({"BigQuery", url.endpoint.empty() ? "https://bigquery.googleapis.com" : url.endpoint,
               MakeDefaultAuthenticator(), kCredentialsHint},
              this->context()),
        jobs_(rest_, project_, this->context()),
        bucket_(std::move(bucket)) {
    const auto dataset = rest_.Find(BuildResourcePath(url.path[0]));
    jobs_.location = dataset ? GetJsonText(*dataset, "/location") : url.GetOption("location");
    if (bucket_) files_ = bucket_->open(context);
  }

  warehouse::Cursor Select(const std::string& sql) override {
    return jobs_.OpenResultCursor(jobs_.Query(sql));
  }

  int64_t Execute(const std::string& sql) override {
    return GetJsonInteger(jobs_.Query(sql), "/statistics/query/numDmlAffectedRows");
  }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    for (const Json& table : rest_.List(BuildResourcePath(schema) + "/tables?maxResults=1000",
                                        "tables", "/nextPageToken", "pageToken"))
      names.push_back(GetJsonText(table, "/tableReference/tableId"));
    return names;
  }

  std::optional<sql::TargetTable> Describe(const TableName& name) override {
    std::optional<Json> found = rest_.Find(BuildResourcePath(name));
    if (!found) return std::nullopt;
    const std::string kind = GetJsonText(*found, "/type");
    sql::TargetTable table = MakeTableDescription(name, kind == "TABLE" ? "" : kind);
    for (const Json& field : (*found)["schema"]["fields"]) {
      const bool has_default = !GetJsonText(field, "/defaultValueExpression").empty();
      Type type = dialect().ParseType(GetNativeTypeName(field));
      if (type.kind == TypeKind::kText && !GetJsonText(field, "/collation").empty())
        type.modifier = kCaseless;
      table.columns.push_back({.name = GetJsonText(field, "/name"),
                               .type = type,
                               .not_null = GetJsonText(field, "/mode") == "REQUIRED",
                               .has_default = has_default,
                               .default_sql = has_default ? "DEFAULT" : "NULL"});
    }
    return table;
  }

  sql::SchemaAccess DescribeSchema(const std::string& name) override {
    return {.exists = rest_.Find(BuildResourcePath(name)).has_value()};
  }

  // Each step is on its own line, so that an error's line number identifies it. An error rolls back
  // the script.
  CommitResult ExecuteTransaction(const warehouse::CompareAndSet& compare_and_set,
                                  std::span<const ApplyStatement> steps) override {
    constexpr size_t kPreambleLineCount = 3;
    const std::string error_tag = "tailrace " + GenerateRandomId();
    std::string script = fmt::format(
        "BEGIN TRANSACTION;\nIF NOT EXISTS ({}) THEN RAISE USING MESSAGE = '{} stale'; END "
        "IF;\n{};\n",
        compare_and_set.query, error_tag, compare_and_set.update);
    for (const ApplyStatement& step : steps) {
      script +=
          step.failure.empty()
              ? step.sql + ";\n"
              : fmt::format("IF EXISTS ({}) THEN RAISE USING MESSAGE = '{} step {}'; END IF;\n",
                            step.sql, error_tag, &step - steps.data());
    }
    try {
      jobs_.Query(script + "COMMIT TRANSACTION;");
      return CommitResult::kCommitted;
    } catch (const JobFailedError& failure) {
      std::smatch match;
      const auto matches = [&](const std::string& pattern) {
        return std::regex_search(failure.message, match, std::regex(pattern));
      };
      if (matches(error_tag + " stale")) return CommitResult::kStale;
      if (matches(error_tag + R"( step (\d+))"))
        throw MakeValidationError(steps[std::stoul(match[1])]);
      const size_t index = matches(R"(at \[(\d+):\d+\])")
                               ? std::stoul(match[1]) - kPreambleLineCount - 1
                               : steps.size();
      throw failure.WithLocation({.table = index < steps.size() ? steps[index].table : ""});
    }
  }

  int64_t LoadFiles(const warehouse::StagingTable& table, std::span<const FileHandle> files,
                    bool replaces) override {
    Json load{{"destinationTable",
               {{"projectId", project_},
                {"datasetId", table.name.schema},
                {"tableId", table.name.table}}},
              {"sourceFormat", "PARQUET"},
              {"writeDisposition", "WRITE_TRUNCATE"},
              {"decimalTargetTypes", {"NUMERIC", "BIGNUMERIC"}}};
    // Without an explicit schema, a DATETIME would become a TIMESTAMP.
    for (const columnar::Field& field : table.fields) {
      load["schema"]["fields"].push_back(
          {{"name", field.name}, {"type", sql::ParsedTypeName(field.type.native).name}});
    }
    const auto run = [&](const FileHandle* file) {
      return GetJsonInteger(jobs_.Run({{"load", load}}, file), "/statistics/load/outputRows");
    };
    // CREATE_NEVER fails if the table was dropped since the last load, whose rows are then lost.
    const Json append_options{{"writeDisposition", "WRITE_APPEND"},
                              {"createDisposition", "CREATE_NEVER"}};
    if (!replaces) load.update(append_options);
    int64_t rows = 0;
    std::vector<std::string> names;
    for (const FileHandle& file : files) {
      if (files_) {
        names.push_back(
            fmt::format("{}{}-{}.parquet", kObjectPrefix, table.name.table, GenerateRandomId()));
        files_->Upload(names.back(), file);
        load["sourceUris"].push_back(bucket_->display + names.back());
      } else {
        rows += run(&file);
        load.update(append_options);
      }
    }
    context().failpoint("after-stage");
    if (files_) rows = run(nullptr);
    for (const std::string& name : names) files_->Remove(name);
    return rows;
  }

  void DropTemporaryTable(const TableName& table) override {
    rest_.Remove(BuildResourcePath(table));
  }

  void RemoveFiles(const std::function<bool(const std::string&)>& should_remove) override {
    if (!files_) return;
    for (const std::string& name : files_->List(kObjectPrefix, kMaxCleanupFiles)) {
      if (should_remove(name.substr(name.rfind('/') + 1))) files_->Remove(name);
    }
  }

  void PutNote(const TableName& table, const std::string& text) override {
    rest_.Call("PATCH", BuildResourcePath(table), {{"description", text}});
  }
  std::string GetNote(const TableName& table) override {
    return GetJsonText(rest_.Call("GET", BuildResourcePath(table)), "/description");
  }

 private:
  static constexpr const char* kObjectPrefix = "tailrace/";

  [[nodiscard]] std::string BuildResourcePath(const std::string& dataset) const {
    return jobs_.path() + "/datasets/" + PercentEncode(dataset);
  }
  [[nodiscard]] std::string BuildResourcePath(const TableName& table) const {
    return BuildResourcePath(table.schema) + "/tables/" + PercentEncode(table.table);
  }

  const std::string project_;
  warehouse::RestClient rest_;
  JobClient jobs_;
  const std::optional<stores::Location> bucket_;
  std::unique_ptr<stores::ObjectStore> files_;
};

}  // namespace

warehouse::WarehouseFactory MakeFactory(const std::string& text) {
  const warehouse::Url url(text, {.scheme = "bigquery://",
                                  .usage = "PROJECT/DATASET?location=NAME&bucket=NAME",
                                  .has_user = false,
                                  .path_parts = 1,
                                  .options = {"location", "bucket"},
                                  .secrets = "GOOGLE_APPLICATION_CREDENTIALS"});
  const std::string name = url.GetOption("bucket");
  const auto bucket =
      name.empty() ? std::nullopt
                   : stores::ParseLocation(name.starts_with("gs://") ? name : "gs://" + name);
  return [url, bucket](const Context& context) {
    return std::make_unique<Bigquery>(url, bucket, context);
  };
}

void CheckInterval(Duration interval) {
  const auto min_interval =
      std::chrono::ceil<std::chrono::seconds>(Duration(std::chrono::days(1)) / kDailyLoadQuota);
  if (interval >= min_interval) return;
  throw Error(ErrorKind::kUsage,
              {.message = fmt::format(
                   "this --interval would exhaust BigQuery's quota of {} loads per table per day",
                   FormatWithCommas(kDailyLoadQuota)),
               .hint = fmt::format("specify --interval {}s or more", min_interval.count())});
}

}  // namespace tailrace::bigquery
