#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/mysql/binlog/binlog.h"
#include "connectors/mysql/codecs.h"
#include "connectors/mysql/mysql.h"
#include "connectors/mysql/origins.h"
#include "connectors/mysql/source/reader.h"
#include "connectors/mysql/source/tables.h"
#include "model/schema/table_pattern.h"

namespace tailrace::mysql {
namespace {

constexpr const char* kUserSchemasQuery = R"(
  SELECT schema_name FROM information_schema.schemata
  WHERE schema_name NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')
)";

constexpr const char* kAutoIncrementQuery =
    "SELECT table_name, auto_increment FROM information_schema.tables "
    "WHERE auto_increment > 1 AND table_schema = ";

class MysqlSource final : public Source {
 public:
  // The position identifies the server, not the identity, because a replica may be promoted.
  MysqlSource(const Url& url, const Context& context)
      : connection_(url, Role::kSource, context),
        info_{.identity = (connection_.is_mariadb() ? "mariadb/" : "mysql/") + url.database,
              .instance = QueryInstanceId(connection_),
              .display_name = url.ToDisplayString(),
              .default_schema = url.database,
              .database_id = QueryInstanceId(connection_)} {
    if (url.database.empty()) globs_.insert("*");
  }

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  void IncludeSchemas(const std::string& schemas) override { globs_.insert(schemas); }

  std::vector<SourceTable> List() override {
    catalog_.clear();
    for (const std::string& schema : ListSchemas()) ReadSchema(schema);
    MarkHiddenDefinitions(connection_, catalog_);
    return MapToVector(
        catalog_, [&](const auto& entry) { return MakeSourceTable(entry.second, connection_); });
  }

  Diagnostics Check(const ScanRequest& scan) override {
    const Relation& relation = catalog_.at(scan.table->name);
    Diagnostics diagnostics = CheckSelectPrivileges(relation, *scan.table);
    Append(diagnostics, CheckBlockingRead(relation, connection_.context()));
    return diagnostics.empty() ? ValidateCondition(connection_, scan) : diagnostics;
  }

  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> scans,
                                            Isolation isolation) override {
    return mysql::BeginReading(connection_, scans, isolation);
  }

  [[nodiscard]] bool IsInSnapshots(const TableSchema& table) const override {
    const auto relation = catalog_.find(table.name);
    return relation == catalog_.end() || relation->second.transactional;
  }

  std::vector<SourceTable> Describe(const Subscription& /*subscription*/) override {
    catalog_.clear();
    const std::set<std::string> schemas = ListSchemas();
    ReadWithParents(schemas);
    MarkHiddenDefinitions(connection_, catalog_);
    const sql::TextRows native =
        connection_.Query("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'");
    const bool logs_cascades = !native.empty() && native[0][1] == "OFF";
    const std::string image = connection_.QueryValue("SELECT @@global.binlog_row_image");
    std::vector<SourceTable> tables;
    for (const auto& [name, relation] : catalog_) {
      if (relation.is_view) continue;
      SourceTable& table = tables.emplace_back(MakeSourceTable(relation, connection_));
      table.selected_by_default = schemas.contains(name.schema);
      if (!logs_cascades) AddCascades(relation, catalog_, table.schema);
      AddSourceExpressions(relation, image == "MINIMAL", table.schema);
      if (!image.starts_with("FULL"))
        table.schema.full_row_image_hint = "run SET GLOBAL binlog_row_image = FULL";
      storage_[name] = table.schema.storage_fingerprint =
          MakeStorageFingerprint(relation, table.schema);
    }
    return tables;
  }

  [[nodiscard]] const Codec& GetColumnCodec(const Column& column) const override {
    return SelectColumnCodec(connection_, column);
  }

  std::vector<SequenceValue> ListSequenceValues() override {
    std::vector<SequenceValue> sequence_values;
    for (const std::string& schema : ListSchemas()) {
      for (const auto& row : connection_.Query(kAutoIncrementQuery + QuoteLiteral(schema))) {
        const auto table = catalog_.find({schema, row[0]});
        const auto next = ToNumber<int64_t>(row[1]);
        if (table == catalog_.end() || !next) continue;
        for (const Attribute& column : table->second.columns) {
          if (column.auto_increment)
            sequence_values.push_back({{}, Quote(table->first), column.name, *next - 1});
        }
      }
    }
    return sequence_values;
  }

  std::vector<PipelineState> ListInboundPipelines() override {
    return ReadInboundPipelines(connection_);
  }

  std::unique_ptr<ChangeLog> OpenLog(const Subscription& subscription) override {
    return OpenBinlog(connection_, catalog_, storage_, subscription);
  }

 private:
  std::set<std::string> ListSchemas() {
    std::set<std::string> schemas;
    if (!info_.default_schema.empty()) schemas.insert(info_.default_schema);
    for (const auto& row :
         globs_.empty() ? sql::TextRows() : connection_.Query(kUserSchemasQuery)) {
      if (std::ranges::any_of(globs_, [&](const std::string& glob) {
            return Matches(glob + ".*", {row[0], "any"});
          }))
        schemas.insert(row[0]);
    }
    return schemas;
  }

  void ReadSchema(const std::string& schema) {
    catalog_.merge(ReadRelations(connection_, schema, std::nullopt));
    std::erase_if(catalog_,
                  [](const auto& entry) { return entry.first.table.starts_with("_tailrace"); });
  }

  // Also reads the databases from which cascades reach `schemas`, transitively.
  void ReadWithParents(std::set<std::string> schemas) {
    for (std::set<std::string> unread = schemas; !unread.empty();) {
      for (const std::string& schema : std::exchange(unread, {})) ReadSchema(schema);
      for (const auto& [name, relation] : catalog_) {
        for (const ForeignKeyInfo& reference : relation.references) {
          const ForeignKey& key = reference.key;
          if ((key.acts_on_delete || key.acts_on_update) &&
              schemas.insert(key.parent.schema).second)
            unread.insert(key.parent.schema);
        }
      }
    }
  }

  mutable Connection connection_;  // Mutable because creating a codec queries the server.
  const SourceInfo info_;
  std::set<std::string> globs_;
  Catalog catalog_;
  std::map<TableName, std::string> storage_;
};

}  // namespace

std::unique_ptr<Source> OpenSource(const Url& url, const Context& context) {
  return std::make_unique<MysqlSource>(url, context);
}

}  // namespace tailrace::mysql
