#include <fmt/format.h>

#include <regex>
#include <stdexcept>

#include "app/environment.h"
#include "conformance/target/backends/databases.h"
#include "connectors/bigquery/bigquery.h"
#include "connectors/databricks/databricks.h"
#include "connectors/snowflake/snowflake.h"
#include "support/assertions.h"
#include "support/rows.h"
#include "warehouse/target.h"

namespace tailrace::test {
namespace {

warehouse::WarehouseFactory MakeWarehouseFactory(const std::string& url) {
  if (url.starts_with("snowflake://")) return snowflake::MakeFactory(url);
  if (url.starts_with("bigquery://")) return bigquery::MakeFactory(url);
  return databricks::MakeFactory(url);
}

// Reads through the connector, the only client here for a real account. The end-to-end tests query
// the emulators directly.
class WarehouseDatabase final : public TestDatabase {
 public:
  explicit WarehouseDatabase(const std::string& url)
      : is_databricks_(url.starts_with("databricks")),
        open_(MakeWarehouseFactory(std::regex_replace(url, std::regex(R"(/[^/?]+(\?|$))"),
                                                      "/" + schema_ + "$1",
                                                      std::regex_constants::format_first_only))),
        warehouse_(open_({.log = &log_})) {
    warehouse_->EnsureSchema(schema_);
  }

  ~WarehouseDatabase() override {
    try {
      warehouse_->Execute("DROP SCHEMA " + warehouse_->dialect().QuoteSchema(schema_) + " CASCADE");
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }

  std::unique_ptr<Target> OpenTarget(const StateStoreOptions& options,
                                     const Context& context) override {
    return warehouse::OpenTarget(open_, warehouse::PendingCommit::kFinish, options, context);
  }

  void Execute(const std::string& sql) override {
    for (const std::string& statement : Split(sql, ';'))
      warehouse_->ExecuteDdl(TranslateSql(statement));
  }

  std::vector<std::string> Query(const std::string& sql) override {
    std::vector<std::string> column;
    for (const auto& row : warehouse_->Query(TranslateSql(sql))) column.push_back(row[0]);
    return column;
  }

  std::vector<std::string> ReadRows(const TableName& name,
                                    const std::vector<std::string>& columns) override {
    const auto source = warehouse::OpenSource(open_, {.log = &log_});
    source->IncludeTable({name.schema.empty() ? schema_ : name.schema, name.table});
    const ScanRequest scan{.table = std::make_shared<TableSchema>(source->List().at(0).schema)};
    Batch batch;
    source->BeginReading({&scan, 1}, {})->Read(scan, batch, SIZE_MAX, {});
    std::vector<std::string> lines;
    std::vector<Cell> cells(scan.table->columns.size());
    for (const Change& change : batch.changes) {
      change.after.Unpack(cells);
      std::vector<std::string> texts;
      texts.reserve(columns.size());
      for (const std::string& column : columns)
        texts.push_back(FormatColumnValue(*scan.table, cells, column));
      lines.push_back(Join(texts, "|"));
    }
    return lines;
  }

  std::vector<std::string> ListTables() override {
    std::vector<std::string> names = warehouse_->ListTables(schema_);
    std::erase_if(names, [](const auto& name) { return name.starts_with("_tailrace_stage_"); });
    return names;
  }

 private:
  static std::string FormatColumnValue(const TableSchema& table, std::span<const Cell> cells,
                                       const std::string& name) {
    for (size_t index = 0; index < cells.size(); ++index) {
      const Column& column = table.columns[index];
      if (Lowercase(column.name) != Lowercase(name)) continue;
      if (!cells[index].has_bytes()) return kNull;
      std::string scratch;
      std::string text;
      AppendText(text, column.codec->Decode(cells[index].bytes(), column.type, scratch),
                 column.type.kind);
      return text;
    }
    throw std::runtime_error("there is no column " + name);
  }

  [[nodiscard]] std::string TranslateSql(std::string sql) const {
    const warehouse::Dialect& dialect = warehouse_->dialect();
    const auto replace = [&](const char* pattern, const std::string& replacement) {
      sql = std::regex_replace(sql, std::regex(pattern), replacement);
    };
    replace("^ | PRIMARY KEY| UNIQUE", "");
    replace(R"(\btext\b)", dialect.features().text_type);
    replace(R"((TABLE IF EXISTS|TABLE|VIEW|INTO|FROM|UPDATE) ([a-z_]\w*))",
            "$1 " + dialect.QuoteSchema(schema_) + ".$2");
    if (!sql.starts_with("CREATE TABLE") || !sql.ends_with(')')) return sql;
    sql += dialect.BuildTableOptions({});
    if (is_databricks_)
      replace(R"(TBLPROPERTIES \()", "$&'delta.feature.allowColumnDefaults' = 'supported', ");
    return sql;
  }

  RecordingLogger log_;
  const std::string schema_ = GenerateUniqueName();
  const bool is_databricks_;
  const warehouse::WarehouseFactory open_;
  const std::unique_ptr<warehouse::Warehouse> warehouse_;
};

}  // namespace

std::unique_ptr<TestDatabase> NewWarehouseDatabase(const char* variable) {
  app::PrepareLibraries();
  return std::make_unique<WarehouseDatabase>(GetServerUrl(variable));
}

}  // namespace tailrace::test
