#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "connectors/kafka/event_serializer.h"
#include "connectors/kafka/inspection.h"
#include "connectors/kafka/names.h"
#include "connectors/kafka/partition_consumer.h"
#include "engine/connector_support/common_errors.h"
#include "model/state/serialization.h"

namespace tailrace::kafka {
namespace {

bool HasExcludedColumn(const TableSchema& table, const ColumnFilter& filter) {
  return std::ranges::any_of(table.columns,
                             [&](const Column& column) { return filter.Excludes(column.name); });
}

// Returns member `name`, or null if `json` is not an object or has no such member.
const Json& GetMember(const Json& json, const char* name) {
  static const Json null;
  return json.contains(name) ? json[name] : null;
}

// Reads Debezium's JSON, with or without a schema.
class ExcludedColumnFinder {
 public:
  explicit ExcludedColumnFinder(const ColumnFilter& filter) : filter_(filter) {}

  // Returns an excluded column of the message's rows, or of a tombstone's key.
  std::optional<std::string> Find(const Message& message) {
    const bool is_tombstone = message->payload == nullptr;
    const std::string_view text = is_tombstone ? GetKey(message) : GetPayload(message);
    const std::string_view schema = text.substr(0, text.find(R"(,"payload":)"));
    if (clean_schemas_.contains(schema)) return std::nullopt;

    const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    const Json& payload = root.contains("payload") ? root["payload"] : root;
    for (const char* image : {"before", "after"}) {
      const Json& row = is_tombstone ? payload : GetMember(payload, image);
      if (!row.is_object()) continue;
      for (const auto& [name, value] : row.items()) {
        if (filter_.Excludes(name)) return name;
      }
    }
    if (IsCleanSchema(GetMember(root, "schema"), is_tombstone)) clean_schemas_.emplace(schema);
    return std::nullopt;
  }

 private:
  // The first field of a value's schema is `before`.
  [[nodiscard]] bool IsCleanSchema(const Json& schema, bool is_key) const {
    const Json& outer = GetMember(schema, "fields");
    if (!outer.is_array() || outer.empty()) return false;
    const Json& fields = is_key ? outer : GetMember(outer[0], "fields");
    return fields.is_array() && std::ranges::all_of(fields, [&](const Json& field) {
             const Json& name = GetMember(field, "field");
             return name.is_string() && !filter_.Excludes(name.get<std::string>());
           });
  }

  const ColumnFilter& filter_;
  std::set<std::string, std::less<>> clean_schemas_;
};

std::optional<Diagnostic> SearchTableTopic(const TableMapping& mapping, const std::string& topic,
                                           const TableState* stored, Client& client,
                                           const KafkaStateStore& state_store) {
  if (topic.size() > kMaxTopicLength) return std::nullopt;
  const std::map<std::string, TopicInfo> found = DescribeTopics(client, {topic});
  if (found.empty()) return std::nullopt;
  const ColumnFilter& filter = mapping.schema->filter;
  const std::vector<int64_t> end_offsets = GetEndOffsets(client, topic, found.at(topic));
  const TopicRecord record = state_store.GetTopic(topic).value_or(TopicRecord());
  const bool is_epoch_clean = stored != nullptr && stored->phase == TablePhase::kStreaming &&
                              !HasExcludedColumn(*stored->schema, filter) &&
                              !filter.FindExcluded(record.dropped_columns);

  ExcludedColumnFinder finder(filter);
  for (int partition = 0; partition < std::ssize(end_offsets); ++partition) {
    PartitionConsumer consumer(client, {topic, partition});
    while (const Message message = consumer.Next(end_offsets[partition], std::chrono::seconds(1))) {
      const std::optional<EventSummary> event = SummarizeEvent(GetPayload(message));
      const bool is_current_epoch = event && event->epoch == record.epoch;
      const std::optional<std::string> column = finder.Find(message);
      if (!column && is_current_epoch && is_epoch_clean) break;
      if (!column) continue;

      const std::string recopy = MakeReloadHint(mapping.schema->name);
      Diagnostic diagnostic{
          .message = fmt::format("topic {} has events with the excluded column {}", topic, *column),
          .hint = recopy + ", which names the events that can then be deleted"};
      if (ClearsRows(mapping.load_mode) || (!is_current_epoch && !record.start_offsets.empty())) {
        diagnostic.hint = fmt::format(
            "once its consumers have read them, delete the records before these offsets of its "
            "partitions with kafka-delete-records: {}; or delete the topic, and {}",
            fmt::join(ClearsRows(mapping.load_mode) ? end_offsets : record.start_offsets, ", "),
            recopy);
      }
      return diagnostic;
    }
  }
  return std::nullopt;
}

// A removed reject or queue entry stays in the topic until the brokers compact it.
std::optional<Diagnostic> SearchStateTopic(const TableMapping& mapping, Client& client,
                                           const KafkaStateStore& state_store) {
  const ColumnFilter& filter = mapping.schema->filter;
  const auto has_excluded_cell = [&](const TextRowImage& image) {
    return std::ranges::any_of(image,
                               [&](const auto& cell) { return filter.Excludes(cell.first); });
  };
  std::set<std::string> queue_prefixes;  // Of the table's queues that have an excluded column.
  const auto matches = [&](const std::string& key, std::string_view text) {
    if (key == MakeTableKey(*mapping.schema)) {
      const TableState table = ParseTableState(text);
      if (HasExcludedColumn(*table.schema, filter))
        queue_prefixes.insert(MakeQueueKeyPrefix(table.queue));
    }
    if (!key.starts_with(kRejectKeyPrefix))
      return queue_prefixes.contains(key.substr(0, key.rfind('/') + 1));
    const auto reject = Json::parse(text).get<Reject>();
    return reject.table_id == mapping.schema->id &&
           (has_excluded_cell(reject.before) || has_excluded_cell(reject.after));
  };
  if (!state_store.HasRetainedValue(client, matches)) return std::nullopt;
  return Diagnostic{
      .message = fmt::format("topic {} has rejects or queued changes with an excluded column",
                             state_store.topic()),
      .hint =
          "set that topic's max.compaction.lag.ms to 60000, and keep the pipeline "
          "running until the brokers have compacted it"};
}

}  // namespace

void AuditExclusions(std::span<const TableMapping> mappings,
                     std::span<TargetTableInspection> inspections, Client& client,
                     const KafkaStateStore& state_store, AuditResults& results) {
  const std::vector<TableState> tables = state_store.ReadState().value_or(PipelineState()).tables;
  // `target` is the mapping's current target or one of its former targets.
  const auto audit_topic = [&](const TableMapping& mapping, const TableName& target,
                               const TableState* stored, TargetTableInspection& inspection) {
    const std::string topic = MakeTopicName(client.url().path, target);
    const std::string filter = mapping.schema->filter.ToString();
    std::string& clean_for =
        results.try_emplace(topic, state_store.GetAuditedFilter(topic)).first->second;
    if (std::exchange(clean_for, filter) == filter || filter.empty()) return;

    const bool is_former = target != mapping.target;
    std::optional<Diagnostic> in_events =
        SearchTableTopic(mapping, topic, stored, client, state_store);
    if (in_events && is_former)
      in_events->hint =
          "delete that topic, which is no longer written, once its consumers have read it";
    for (const std::optional<Diagnostic>& diagnostic :
         {in_events, is_former ? std::nullopt : SearchStateTopic(mapping, client, state_store)}) {
      if (!diagnostic) continue;
      inspection.plan.value().AddRetainedColumn(*diagnostic);
      clean_for.clear();
    }
  };
  for (auto [mapping, inspection] : std::views::zip(mappings, inspections)) {
    const auto stored = std::ranges::find(tables, mapping.target, &TableState::target);
    audit_topic(mapping, mapping.target, stored != tables.end() ? &*stored : nullptr, inspection);
    for (const TableName& target : mapping.former_targets)
      audit_topic(mapping, target, nullptr, inspection);
  }
}

}  // namespace tailrace::kafka
