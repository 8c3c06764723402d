#include <fmt/format.h>

#include "common/map_to_vector.h"
#include "connectors/postgres/codecs.h"
#include "connectors/postgres/origins.h"
#include "connectors/postgres/postgres.h"
#include "connectors/postgres/replication/logical_replication.h"
#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/source/catalog.h"
#include "connectors/postgres/source/inheritance.h"
#include "connectors/postgres/source/large_objects.h"
#include "connectors/postgres/source/reader.h"
#include "connectors/postgres/source/tables.h"

namespace tailrace::postgres {
namespace {

class PostgresSource final : public Source {
 public:
  PostgresSource(const Url& url, const Context& context)
      : connection_(url, Role::kSource, context) {
    const Result found =
        connection_.Query(fmt::format("SELECT {}, {}", kDatabaseId, kInstanceIdSql));
    info_ = {.identity = found[0].GetText(0),
             .instance = found[0].GetText(1),
             .display_name = url.display(),
             .default_schema = "public",
             .charset = connection_.charset()};
    info_.database_id = info_.identity;
  }

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  void SetTableChooser(const TableChooser& chooser) override { chooser_ = chooser; }

  std::vector<SourceTable> List() override {
    catalog_ = Catalog(connection_);
    return DescribeRelations(MakeSourceTable);
  }

  void InferColumnTypes(TableSchema& table, const std::string& /*condition*/) override {
    if (const Relation* relation = catalog_.Find(table))
      RemoveDuplicatedKey(connection_, *relation, table);
  }

  Diagnostics Check(const ScanRequest& scan) override {
    Diagnostics diagnostics = CheckSelectPrivileges(*catalog_.Find(*scan.table), *scan.table);
    if (diagnostics.empty()) diagnostics = ValidateCondition(connection_, scan);
    return diagnostics.empty() ? CheckScanForLargeObjects(connection_, scan) : diagnostics;
  }

  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> scans,
                                            Isolation isolation) override {
    return postgres::BeginReading(connection_.url(), connection_.context(), scans, isolation);
  }

  std::vector<SourceTable> Describe(const Subscription& subscription) override {
    catalog_ = Catalog(connection_, GetPublicationName(subscription));
    return DescribeRelations(
        [&](const Relation& relation) { return DescribeTable(relation, catalog_, subscription); });
  }

  [[nodiscard]] const Codec& GetColumnCodec(const Column& column) const override {
    return GetSourceCodec(column.type);
  }

  std::unique_ptr<ChangeLog> OpenLog(const Subscription& subscription) override {
    return OpenLogicalReplicationLog(connection_, catalog_, subscription);
  }

  std::vector<PipelineState> ListInboundPipelines() override {
    return ReadInboundPipelines(connection_);
  }

  std::vector<SequenceValue> ListSequenceValues() override {
    return ReadSequenceValues(connection_);
  }

  std::vector<ReplicationSlotInfo> ListReplicationSlots() override {
    return MapToVector(ListSlots(connection_), [](const Slot& slot) {
      return ReplicationSlotInfo{.name = slot.name,
                                 .database = slot.database,
                                 .active = slot.active,
                                 .lost = slot.lost,
                                 .retained_bytes = slot.retained_bytes()};
    });
  }

  void DropReplicationSlot(const std::string& name) override {
    const std::optional<Slot> slot = FindSlot(connection_, name);
    if (!slot) {
      ThrowIfAnyError(
          {{.message = fmt::format("tailrace has no slot {} on {}", name, info_.display_name),
            .hint = "list them with `tailrace slots SOURCE`"}});
    } else if (!slot->in_this_database) {
      ThrowIfAnyError(
          {{.message = fmt::format("slot {} belongs to database {}", name, slot->database),
            .hint = "name that database in the URL, so that its publication is dropped too"}});
    }
    DropSlotAndPublication(connection_, name);
  }

 private:
  // Describes each relation that is not a partition, with its unselected children folded into it.
  template <typename DescribeRelation>
  std::vector<SourceTable> DescribeRelations(const DescribeRelation& describe_relation) {
    std::vector<SourceTable> tables;
    bool has_inheritance = false;
    for (const auto& [oid, relation] : catalog_.relations) {
      if (relation.attachment_xmin.empty()) tables.push_back(describe_relation(relation));
      has_inheritance = has_inheritance || !relation.child_oids.empty();
    }
    if (!has_inheritance || !chooser_) return tables;
    FoldChildren(catalog_, tables, chooser_(tables));
    for (SourceTable& table : tables) {
      const Relation& relation = *catalog_.Find(table.schema);
      if (!relation.folded_children.empty()) table = describe_relation(relation);
      for (const Relation* child : relation.folded_children)
        table.folded_child_ids.push_back(std::to_string(child->oid));
    }
    return tables;
  }

  Connection connection_;
  SourceInfo info_;
  Catalog catalog_;
  TableChooser chooser_;
};

}  // namespace

std::unique_ptr<Source> OpenSource(const Url& url, const Context& context) {
  return std::make_unique<PostgresSource>(url, context);
}

}  // namespace tailrace::postgres
