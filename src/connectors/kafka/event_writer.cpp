#include "connectors/kafka/event_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "connectors/kafka/epoch_start.h"
#include "connectors/kafka/inspection.h"
#include "connectors/kafka/names.h"
#include "engine/connector_support/append_only_target.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::kafka {
namespace {

// The broker's limit includes batch and record headers, and compression can increase the size.
size_t EstimateBrokerSize(size_t size) { return size + (size / 1024) + 256; }

// A compacted topic rejects messages without a key. Kafka Connect reads this key as null.
constexpr std::string_view kNullKey = R"({"schema":null,"payload":null})";

bool IsFullRowImage(std::span<const Cell> row) { return std::ranges::none_of(row, &Cell::absent); }

bool HasKey(const TableSchema& table, std::span<const Cell> row) {
  if (table.key.empty()) return IsFullRowImage(row);
  return std::ranges::none_of(table.key, [&](size_t column) { return row[column].absent(); });
}

[[noreturn]] void ThrowPartialRowImage(ErrorKind kind, const char* message,
                                       const TableSchema& table) {
  throw Error(kind, {.message = message,
                     .hint = GetFullRowImageHint(table) + "; then " + MakeReloadHint(table.name)});
}

}  // namespace

void EventWriter::PrepareTopic(const TableMapping& mapping, LoadMode load_mode) {
  const std::string topic = MakeTopicName(client_.url().path, mapping.target);
  const std::optional<TopicRecord> old = state_store_.GetTopic(topic);
  const std::map<std::string, TopicInfo> found = DescribeTopics(client_, {topic});
  // A table can be rebuilt only from all of its epoch's events, so none may expire.
  const Settings retention{
      {"cleanup.policy", "delete"}, {"retention.ms", "-1"}, {"retention.bytes", "-1"}};
  const TopicInfo info = found.empty()
                             ? CreateTopic(client_, topic, client_.url().partitions, retention)
                             : found.at(topic);
  if (old && old->table == mapping.target && old->info == info && !ClearsRows(load_mode)) return;
  const bool used = !found.empty() && HasHadEvents(client_, topic, info, old);
  if (used && !ClearsRows(load_mode)) {
    ThrowIfAnyError(
        {{.message = fmt::format("topic {} has events that this pipeline cannot continue", topic),
          .hint = "give --mode replace, or another prefix",
          .code = ErrorCode::kNonEmptyTarget}});
  }

  topic_configs_.erase(topic);
  state_store_.SetTopic(topic,
                        {.table = mapping.target, .info = info, .epoch = old ? old->epoch : 0});
  // Without a snapshot, a new epoch would wrongly make consumers discard their rows.
  if (load_mode == LoadMode::kNone && old) return;
  now_ = GetWallTime();
  commit_ = {};
  TopicContext context = MakeTopicContext(mapping);
  // Consumers may still have rows from before the topic was re-created.
  const bool truncates = used || (old && old->info != info);
  StartEpoch(context, truncates);
  if (truncates) EmitEvent(context, 't', {}, {}, Pass::kSend);
}

void EventWriter::RecordSchemaChange(const TableMapping& mapping) {
  const std::string topic = MakeTopicName(client_.url().path, mapping.target);
  std::optional<TopicRecord> record = state_store_.GetTopic(topic);
  if (!record || !mapping.schema_change) return;
  for (const Column& column : mapping.schema_change->before->columns) {
    if (!mapping.schema->HasColumn(column.name)) record->dropped_columns.push_back(column.name);
  }
  state_store_.SetTopic(topic, *record);
}

std::vector<WriteStats> EventWriter::Write(std::span<const TableMapping> mappings,
                                           const Batch& batch, WallTime now) {
  const Clock::time_point start_time = Clock::now();
  std::vector<WriteStats> stats(mappings.size());
  std::vector<TopicContext> contexts(mappings.size());
  for (const Change& change : batch.changes) {
    if (stats[change.table].written++ == 0)
      contexts[change.table] = MakeTopicContext(mappings[change.table]);
  }
  now_ = now;
  // Serializes each event twice, because buffering all events would use many times the batch's
  // memory.
  for (const Pass pass : {Pass::kCheck, Pass::kSend}) {
    for (const Change& change : batch.changes) {
      TopicContext& context = contexts[change.table];
      try {
        EmitChange(context, change, batch.from_snapshot ? 'r' : 'c', pass);
      } catch (const Error& error) {
        if (!error.is_table_scoped()) throw;
        const TableSchema& table = *mappings[change.table].schema;
        throw error.WithLocation(
            {table.name.ToString(),
             FormatRowKey(table, change.after ? context.after : context.before)});
      }
    }
  }
  RecordBulkLoad(stats, SecondsSince(start_time));
  return stats;
}

EventWriter::TopicContext EventWriter::MakeTopicContext(const TableMapping& mapping) {
  const std::string& prefix = client_.url().path;
  const std::string topic = MakeTopicName(prefix, mapping.target);
  if (!state_store_.GetTopic(topic)) PrepareTopic(mapping, LoadMode::kAdd);
  const std::pair name(mapping.target, mapping.schema->id);
  if (const auto old = serializers_.find(name);
      old != serializers_.end() && old->second.table() != mapping.schema)
    serializers_.erase(old);
  EventSerializer& serializer =
      serializers_.try_emplace(name, mapping.schema, prefix, database_, mapping.target)
          .first->second;
  const TopicRecord record = state_store_.GetTopic(topic).value();
  if (!topic_configs_.contains(topic)) topic_configs_.merge(GetTopicConfigs(client_, {topic}));
  const std::vector<Cell> cells(mapping.schema->columns.size());
  const TopicConfig& config = topic_configs_[topic];
  return {&serializer, topic, record, config, cells, cells, mapping.rejects_duplicate_keys};
}

void EventWriter::EmitChange(TopicContext& context, const Change& change, char insert_op,
                             Pass pass) {
  commit_ = change.commit;
  if (change.before) change.before.Unpack(context.before);
  if (change.after) change.after.Unpack(context.after);
  switch (change.operation) {
    case Operation::kInsert:
      return EmitEvent(context, insert_op, {}, context.after, pass);
    case Operation::kUpdate:
      return EmitUpdate(context, static_cast<bool>(change.before), pass);
    case Operation::kDelete:
      return EmitEvent(context, 'd', context.before, {}, pass);
    case Operation::kTruncate:
      if (pass == Pass::kSend) StartEpoch(context, /*truncates=*/true);
      return EmitEvent(context, 't', {}, {}, pass);
  }
}

void EventWriter::EmitUpdate(TopicContext& context, bool has_before, Pass pass) {
  EventSerializer& serializer = *context.serializer;
  const TableSchema& table = *serializer.table();
  if (has_before ? !HasKey(table, context.before) : table.key.empty())
    ThrowPartialRowImage(ErrorKind::kTable,
                         "the change log is missing the old values of an updated row", table);
  if (!has_before) return EmitEvent(context, 'u', {}, context.after, pass);

  for (size_t column = 0; column < context.after.size(); ++column) {
    if (context.after[column].absent()) context.after[column] = context.before[column];
  }
  key_ = serializer.SerializeKey(context.before).payload;
  if (key_ == serializer.SerializeKey(context.after).payload)
    return EmitEvent(context, 'u', context.before, context.after, pass);
  if (!IsFullRowImage(context.after)) {
    ThrowPartialRowImage(
        ErrorKind::kRow,
        "the row's key changed, and the change log is missing values needed to move the "
        "row to another partition",
        table);
  }
  EmitEvent(context, 'd', context.before, {}, pass);
  EmitEvent(context, 'c', {}, context.after, pass);
}

void EventWriter::EmitEvent(TopicContext& context, char op, std::span<const Cell> before,
                            std::span<const Cell> after, Pass pass) {
  EventSerializer& serializer = *context.serializer;
  const TableSchema& table = *serializer.table();
  const std::span<const Cell> row = after.empty() ? before : after;
  const bool keyed = !row.empty() && !table.key.empty();
  if (!row.empty() && !HasKey(table, row))
    ThrowPartialRowImage(ErrorKind::kTable,
                         "the change log is missing values that identify the row", table);
  const EventSerializer::SchemaAndPayload key =
      keyed ? serializer.SerializeKey(row) : EventSerializer::SchemaAndPayload{.payload = kNullKey};
  const EventSerializer::SchemaAndPayload value = serializer.SerializeValue(
      {op, before, after, context.record.epoch, now_, commit_, context.has_unenforced_key});

  if (pass == Pass::kCheck) {
    for (const size_t column : table.key) {
      if (!keyed || !row[column].null()) continue;
      throw Error(
          ErrorKind::kRow,
          {.message = "the value is NULL, so --key does not identify the row",
           .location = {.column = table.columns[column].name},
           .hint = "give the row a value at the source; or choose another --key, with --recopy"});
    }
    const size_t size = EstimateBrokerSize(key.size() + value.size());
    const size_t limit = std::min(context.config.max_message_bytes, limits_.max_message_bytes);
    if (size <= limit) return;
    throw Error(ErrorKind::kRow,
                {.message = fmt::format("the event is {} bytes, and the limit for topic {} is {}",
                                        FormatWithCommas(static_cast<int64_t>(size)), context.topic,
                                        FormatWithCommas(static_cast<int64_t>(limit))),
                 .hint = limit == limits_.max_message_bytes
                             ? "raise message.max.bytes and queue.buffering.max.kbytes in the URL"
                             : "raise the topic's max.message.bytes"});
  }
  key_.assign(key.schema).append(key.payload);
  value_.assign(value.schema).append(value.payload);
  const int partition = keyed ? ComputePartition(serializer.EncodePartitionKey(row),
                                                 context.record.info.partition_count)
                              : 0;
  Settings headers;
  if (op == 't')
    headers[kEpochStartHeader] =
        FormatEpochStart(context.record.info, context.record.start_offsets);
  producer_.Send(context.topic, partition,
                 keyed || context.config.compacted ? Producer::NullableBytes(key_) : std::nullopt,
                 value_, headers);
  if (op == 'd' && keyed) producer_.Send(context.topic, partition, key_, std::nullopt);
}

void EventWriter::StartEpoch(TopicContext& context, bool truncates) {
  if (truncates)
    context.record.start_offsets = GetEndOffsets(client_, context.topic, context.record.info);
  context.record.epoch =
      std::max(context.record.epoch + 1, GetWallTime().time_since_epoch().count());
  state_store_.SetTopic(context.topic, context.record);
}

}  // namespace tailrace::kafka
