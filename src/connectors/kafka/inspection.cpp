#include "connectors/kafka/inspection.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "common/risk.h"
#include "common/strings.h"
#include "connectors/kafka/admin.h"
#include "connectors/kafka/connect_fields.h"
#include "connectors/kafka/names.h"
#include "connectors/kafka/partition_consumer.h"
#include "engine/connector_support/append_only_target.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::kafka {
namespace {

constexpr const char* kRenameHint = "rename the target table with --table FROM=TO";

Diagnostics ValidateTableOptions(const TableMapping& mapping, const std::string& topic) {
  const TableSchema& table = *mapping.schema;
  Diagnostics diagnostics;
  const auto add_error_if = [&](bool condition, std::string message, const char* hint) {
    if (condition) diagnostics.push_back({.message = std::move(message), .hint = hint});
  };
  add_error_if(MatchesRows(mapping.load_mode) || mapping.load_mode == LoadMode::kAppend,
               fmt::format("a topic's events are immutable, so a topic has no --mode {}",
                           GetName(mapping.load_mode)),
               "give --mode replace for a new snapshot");
  add_error_if(table.replication_options.soft_deletes,
               "a topic keeps each delete as an event, and has no --deletes mark",
               "give --deletes apply here, and mark when you sync from the topic");
  add_error_if(table.replication_options.loaded_at,
               "each event has ts_ms, so a topic has no --loaded-at",
               "give --loaded-at no here, and yes when you sync from the topic");
  add_error_if(table.replication_options.raw_text,
               "events are JSON in UTF-8, so a topic has no --raw-text", "give --raw-text no");
  add_error_if(mapping.strategy != ApplyStrategy::kAuto || mapping.send > SendMode::kBulk ||
                   mapping.batch_size > 0,
               "a topic receives each change as one event, in source order",
               "remove --strategy, --send and --batch-size");
  add_error_if(topic.size() > kMaxTopicLength,
               fmt::format("the topic name would be longer than {} characters", kMaxTopicLength),
               kRenameHint);
  for (const Column& column : table.columns) {
    add_error_if(!IsUtf8(column.name), "the name of a column is not UTF-8",
                 "rename the column, or exclude it with --exclude-columns");
  }
  return diagnostics;
}

// Most change logs omit only large values.
bool MayOmitValues(const TableSchema& table) {
  if (table.full_row_image_hint.empty() || table.key.empty()) return false;
  return std::ranges::any_of(table.columns, [&](const Column& column) {
    const TypeKind kind = column.type.kind;
    return !std::ranges::contains(table.key, table.GetColumnIndex(column.name)) &&
           (kind == TypeKind::kText || kind == TypeKind::kJson || kind == TypeKind::kBytes ||
            kind == TypeKind::kArray || kind == TypeKind::kOther);
  });
}

TablePlan MakeTablePlan(const TableMapping& mapping, const std::string& topic) {
  const TableSchema& table = *mapping.schema;
  TablePlan plan{
      .identifier = {table.GetColumnNames(table.key),
                     table.key.empty() ? "the table has no key, so all events go to one partition"
                                       : GetKeyReason(table)},
      .send = {SendMode::kBulk, "as events in topic " + topic},
      .batch_size = {0, "the producer batches messages itself"}};
  for (const Column& column : table.columns) {
    const ConnectFieldType field_type = GetFieldType(column.type);
    const std::string_view logical_name = GetLogicalTypeName(field_type);
    const bool as_text =
        field_type == ConnectFieldType::kText && column.type.kind != TypeKind::kText;
    plan.columns.push_back(
        {column.name, column.type.native,
         std::string(logical_name.empty() ? GetConnectTypeName(field_type) : logical_name),
         as_text ? "as text, since no Debezium type is exact" : "holds the same values"});
  }
  if (MayOmitValues(table)) {
    plan.warnings.push_back(
        "a change of key stops the pipeline if the log omits one of the row's values; to prevent "
        "that, " +
        GetFullRowImageHint(table));
  }
  if (!table.cascades.empty()) plan.warnings.push_back(FormatCascadeWarning("a topic"));
  return plan;
}

// Returns why consumers would get wrong rows if the schema change affected only later events, or an
// empty string.
std::string GetReloadReason(const TableMapping& mapping, const TopicRecord& record,
                            bool compacted) {
  const SchemaChange& schema_change = *mapping.schema_change;
  const TableSchema& before = *schema_change.before;
  const TableSchema& table = *mapping.schema;
  if (before.GetColumnNames(before.key) != table.GetColumnNames(table.key))
    return "existing events have a different key";
  for (size_t key_index = 0; compacted && key_index < table.key.size(); ++key_index) {
    const Type& old_type = before.columns[before.key[key_index]].type;
    const Type& type = table.columns[table.key[key_index]].type;
    if (old_type != type || old_type.native != type.native)
      return "existing keys have a different schema, so compaction treats them as distinct";
  }
  for (const Column& column : table.columns) {
    const std::string& name = column.name;
    if (const auto origin = schema_change.previous_column_names.find(name);
        origin != schema_change.previous_column_names.end()) {
      if (origin->second != name)
        return fmt::format("existing events have column {} as {}", name, origin->second);
    } else if (before.HasColumn(name) || std::ranges::contains(record.dropped_columns, name)) {
      return "existing events have an earlier column " + name;
    } else if (!std::ranges::contains(schema_change.backfill_values,
                                      TextRowImage::value_type(name, std::nullopt))) {
      return fmt::format("existing events are missing the values that column {} has in older rows",
                         name);
    }
  }
  for (const Column& column : before.columns) {
    if (table.key.empty() && !table.HasColumn(column.name))
      return fmt::format("the table has no key, so column {} was part of its row identity",
                         column.name);
  }
  return {};
}

// `is_shared`: another table has the same topic, so the source does not enforce the key across
// both.
Diagnostics CheckTopicConfig(const TableSchema& table, bool is_shared, const std::string& topic,
                             const TopicConfig& config, const ProducerLimits& limits,
                             const Context& context) {
  Diagnostics diagnostics;
  if (config.max_message_bytes < limits.max_batch_bytes) {
    diagnostics.push_back(
        {.message = fmt::format("topic {} accepts smaller batches than the producer sends", topic),
         .hint = fmt::format("raise its max.message.bytes, or add batch.size={} to the URL",
                             config.max_message_bytes)});
  }
  if (!config.compacted) return diagnostics;
  const auto reject_compaction = [&](const char* reason, const std::string& alternatives) {
    diagnostics.push_back({.message = fmt::format("topic {} is compacted, {}", topic, reason),
                           .hint = "set its cleanup.policy to delete" + alternatives});
  };
  if (table.key.empty()) reject_compaction("which needs a key", "");
  if (context.Allows(Risk::kPartialHistory)) return diagnostics;
  const std::string allow = "; or give " + FormatAllowOption(Risk::kPartialHistory);
  if (table.has_unenforced_key() || is_shared) {
    reject_compaction(
        "and the source does not enforce its key, so compaction would lose a row with a duplicate "
        "key",
        allow + " if the key is unique");
  }
  if (MayOmitValues(table)) {
    reject_compaction("so it would lose the values that later events omit",
                      allow + "; or " + GetFullRowImageHint(table));
  }
  return diagnostics;
}

// Checks that an existing topic can be continued without a new epoch.
void CheckContinuity(const TableMapping& mapping, const std::string& topic, const TopicInfo& info,
                     const std::optional<TopicRecord>& record, bool compacted,
                     TargetTableInspection& inspection) {
  const std::string hint = MakeReloadHint(mapping.schema->name);
  if (!record) {
    if (!inspection.has_rows || mapping.load_mode != LoadMode::kNone) return;
    inspection.diagnostics.push_back(
        {.message = fmt::format("topic {} has events of an unknown epoch, which --mode none cannot "
                                "continue",
                                topic),
         .hint = "give --mode replace"});
  } else if (record->info.id != info.id) {
    inspection.diagnostics.push_back(
        {.message = fmt::format("topic {} has been deleted and re-created", topic),
         .hint = hint,
         .code = ErrorCode::kReloadNeeded});
  } else if (record->info.partition_count != info.partition_count) {
    inspection.diagnostics.push_back(
        {.message = fmt::format("topic {} has {} and had {}, so its rows would move between them",
                                topic, FormatCount(info.partition_count, "partition"),
                                record->info.partition_count),
         .hint = hint,
         .code = ErrorCode::kReloadNeeded});
  } else if (mapping.schema_change && !mapping.schema_change->reloads) {
    if (const std::string reason = GetReloadReason(mapping, *record, compacted); !reason.empty())
      inspection.alter_errors.push_back({.message = reason, .hint = hint});
  }
}

// An existing table keeps its topic. Every new table whose topic name collides gets an error.
void FindCollisions(std::span<const TableMapping> mappings, std::span<const TableState> stored,
                    const std::string& prefix, std::vector<TargetTableInspection>& inspections) {
  std::multimap<std::string, std::pair<TableName, const TableSchema*>> tables_by_topic;
  const auto add = [&](const auto& table) {
    tables_by_topic.emplace(MakeCollisionKey(MakeTopicName(prefix, table.target)),
                            std::pair(table.target, table.schema.get()));
  };
  std::ranges::for_each(stored, add);
  std::ranges::for_each(mappings, add);
  for (auto [mapping, inspection] : std::views::zip(mappings, inspections)) {
    if (std::ranges::contains(stored, mapping.target, &TableState::target)) continue;
    const std::string topic = MakeTopicName(prefix, mapping.target);
    for (auto [entry, end] = tables_by_topic.equal_range(MakeCollisionKey(topic)); entry != end;
         ++entry) {
      const auto& [target, table] = entry->second;
      if (target == mapping.target || table->id == mapping.schema->id) continue;
      inspection.diagnostics.push_back(
          {.message = fmt::format("topic name {} collides in Kafka with the topic of {}", topic,
                                  table->name.ToString()),
           .hint = kRenameHint});
      break;
    }
  }
}

}  // namespace

std::vector<TargetTableInspection> InspectTopics(std::span<const TableMapping> mappings,
                                                 Client& client,
                                                 const KafkaStateStore& state_store) {
  const std::string& prefix = client.url().path;
  const std::vector<TableState> stored = state_store.ReadState().value_or(PipelineState()).tables;
  std::set<std::string> topics;
  for (const TableMapping& mapping : mappings) topics.insert(MakeTopicName(prefix, mapping.target));
  std::erase_if(topics, [](const std::string& topic) { return topic.size() > kMaxTopicLength; });
  const auto found = DescribeTopics(client, std::ranges::to<std::vector>(topics));
  const auto configs =
      GetTopicConfigs(client, std::ranges::to<std::vector>(std::views::keys(found)));
  std::map<std::string, std::string> owners = GetTopicOwners(client, state_store);
  const ProducerLimits limits = GetProducerLimits(client.url());

  std::vector<TargetTableInspection> inspections;
  for (const TableMapping& mapping : mappings) {
    const std::string topic = MakeTopicName(prefix, mapping.target);
    TargetTableInspection& inspection = inspections.emplace_back();
    inspection.owner = owners[topic];
    inspection.diagnostics = ValidateTableOptions(mapping, topic);
    inspection.plan = MakeTablePlan(mapping, topic);
    const auto info = found.find(topic);
    if (info == found.end()) continue;
    const std::optional<TopicRecord> record = state_store.GetTopic(topic);
    const auto table = std::ranges::find(stored, mapping.target, &TableState::target);
    const bool has_table = table != stored.end();
    inspection.exists = true;
    inspection.has_rows = (has_table && record && table->phase == TablePhase::kStreaming) ||
                          HasHadEvents(client, topic, info->second, record);
    const bool is_shared = std::ranges::count(mappings, mapping.target, &TableMapping::target) > 1;
    Append(inspection.diagnostics, CheckTopicConfig(*mapping.schema, is_shared, topic,
                                                    configs.at(topic), limits, client.context()));
    const bool restarts_load =
        has_table && table->phase == TablePhase::kLoading && table->load_progress.in_place;
    if (!ClearsRows(mapping.load_mode) && !restarts_load)
      CheckContinuity(mapping, topic, info->second, record, configs.at(topic).compacted,
                      inspection);
  }
  FindCollisions(mappings, stored, prefix, inspections);
  return inspections;
}

std::map<std::string, std::string> GetTopicOwners(Client& client,
                                                  const KafkaStateStore& state_store) {
  const std::string own_prefix = client.url().path + ".";
  const auto may_overlap = [&](const std::string& topic) {
    const std::string other_prefix = ParseStateTopicPrefix(topic) + ".";
    return topic != state_store.topic() &&
           (other_prefix.starts_with(own_prefix) || own_prefix.starts_with(other_prefix));
  };
  std::map<std::string, std::string> owners;
  for (const KafkaStateStore& other : ReadPipelines(client, may_overlap)) {
    const PipelineState state = other.ReadState().value_or(PipelineState());
    for (const TableState& table : state.tables)
      owners[MakeTopicName(ParseStateTopicPrefix(other.topic()), table.target)] = state.name;
  }
  return owners;
}

std::string GetFullRowImageHint(const TableSchema& table) {
  if (table.full_row_image_hint.empty()) return "configure the source to log full row images";
  // Drops the --fix-source hint: that option alters only tables that require full row images.
  return table.full_row_image_hint.substr(0, table.full_row_image_hint.find("; or let tailrace"));
}

bool HasHadEvents(Client& client, const std::string& topic, const TopicInfo& info,
                  const std::optional<TopicRecord>& record) {
  std::vector<Partition> partitions = ListPartitions(topic, info);
  std::map<Partition, int64_t> high = GetWatermarks(client, partitions, Watermark::kHigh);
  std::erase_if(partitions, [&](const Partition& partition) { return high[partition] == 0; });
  if (record && !partitions.empty()) return true;
  return std::ranges::any_of(GetWatermarks(client, partitions, Watermark::kLow),
                             [&](const auto& low) {
                               if (low.second > 0) return true;
                               PartitionConsumer consumer(client, low.first);
                               // A transaction that is still open may yet commit.
                               return consumer.Next(high[low.first], std::chrono::seconds(1)) ||
                                      consumer.end_offset() < high[low.first];
                             });
}

}  // namespace tailrace::kafka
