#include "connectors/kafka/state_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/kafka/names.h"
#include "model/state/serialization.h"

namespace tailrace::kafka {
namespace {

[[noreturn]] void ThrowCorruptRecord(const CompactedTopicStore& store, const std::string& key) {
  throw Error(ErrorKind::kFatal,
              {.message = fmt::format("the record {} in topic {} is missing or cannot be read", key,
                                      store.topic()),
               .hint = "delete that topic, remove the pipeline's slot with `tailrace slots`, and "
                       "reinitialize with --mode replace",
               .code = ErrorCode::kCorruptState});
}

std::string GetRequired(const CompactedTopicStore& store, const std::string& key) {
  std::optional<std::string> text = store.Get(key);
  if (!text) ThrowCorruptRecord(store, key);
  return std::move(*text);
}

template <typename Read>
auto ReadRecord(const CompactedTopicStore& store, const std::string& key, const Read& read) {
  try {
    return read(Json::parse(GetRequired(store, key)));
  } catch (const Json::exception&) {
    ThrowCorruptRecord(store, key);
  }
}

void PutIfChanged(CompactedTopicStore& store, const std::string& key, const std::string& text) {
  if (store.Get(key) != text) store.Put(key, text);
}

}  // namespace

std::optional<PipelineState> KafkaStateStore::ReadState() const {
  if (!Get("checkpoint") && !Get("pipeline")) return std::nullopt;
  PipelineState state{.name = ReadRecord(*this, "pipeline", [](const Json& json) {
                        auto name = json.at("name").get<std::string>();
                        CheckStateFormat(name, json.at("format").get<int64_t>());
                        return name;
                      })};
  state.definition = ParseDefinition(GetRequired(*this, "definition"));
  state.checkpoint = ParseCheckpoint(GetRequired(*this, "checkpoint"));
  for (const std::string& key : ListKeys("table/"))
    state.tables.push_back(ParseTableState(GetRequired(*this, key)));
  std::ranges::sort(state.tables, {}, [](const TableState& table) { return table.schema->name; });
  return state;
}

void KafkaStateStore::Save(const StateUpdate& update) {
  update.CheckExpected(
      [&](const TableState& table) { return Get(MakeTableKey(*table.schema)).value_or(""); });
  const auto put_table = [&](const TableState* table) {
    Put(MakeTableKey(*table->schema), ToJson(*table));
  };
  for (const TableState* table : update.removed) Erase(MakeTableKey(*table->schema));
  std::ranges::for_each(update.added, put_table);
  std::ranges::for_each(update.changed, put_table);
  if (update.pipeline == nullptr) return;
  const PipelineState& state = *update.pipeline;
  PutIfChanged(*this, "pipeline", DumpJson({{"name", state.name}, {"format", kStateFormat}}));
  if (update.has_new_definition) Put("definition", ToJson(state.definition));
  Put("checkpoint", ToJson(state.checkpoint));
}

OwnerRecord KafkaStateStore::ReadOwner() const {
  if (!Get("holder")) return {};
  return ReadRecord(*this, "holder", [](const Json& json) {
    return OwnerRecord{json.at("token").get<std::string>(), json.at("running").get<bool>()};
  });
}

void KafkaStateStore::SetOwner(const OwnerRecord& owner) {
  PutIfChanged(*this, "holder", DumpJson({{"token", owner.token}, {"running", owner.running}}));
}

std::optional<std::string> KafkaStateStore::ParseOwnerToken(std::string_view key,
                                                            std::string_view text) {
  if (!key.starts_with("holder#")) return std::nullopt;
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return json.contains("token") && json["token"].is_string() ? json["token"].get<std::string>()
                                                             : "";
}

std::optional<TopicRecord> KafkaStateStore::GetTopic(const std::string& topic) const {
  if (!Get("topic/" + topic)) return std::nullopt;
  return ReadRecord(*this, "topic/" + topic, [](const Json& json) {
    return TopicRecord{json.at("table").get<TableName>(),
                       {json.at("id").get<std::string>(), json.at("partitions").get<int>()},
                       json.at("epoch").get<int64_t>(),
                       json.at("dropped").get<std::vector<std::string>>(),
                       json.value("start_offsets", std::vector<int64_t>())};
  });
}

void KafkaStateStore::SetTopic(const std::string& topic, const TopicRecord& record) {
  Json json{{"table", record.table},
            {"id", record.info.id},
            {"partitions", record.info.partition_count},
            {"epoch", record.epoch},
            {"dropped", record.dropped_columns}};
  if (!record.start_offsets.empty()) json["start_offsets"] = record.start_offsets;
  PutIfChanged(*this, "topic/" + topic, DumpJson(json));
}

std::string KafkaStateStore::GetAuditedFilter(const std::string& topic) const {
  return Get("audit/" + topic).value_or("");
}

void KafkaStateStore::SetAuditedFilter(const std::string& topic, const std::string& filter) {
  if (filter == GetAuditedFilter(topic)) return;
  filter.empty() ? Erase("audit/" + topic) : Put("audit/" + topic, filter);
}

std::vector<KafkaStateStore> ReadPipelines(
    Client& client, const std::function<bool(const std::string& topic)>& is_selected) {
  std::vector<KafkaStateStore> pipelines;
  for (const std::string& topic : ListTopics(client)) {
    if (!ParseStateTopicPrefix(topic).empty() && is_selected(topic))
      pipelines.emplace_back(topic).Load(client, ReadConsistency::kBestEffort);
  }
  return pipelines;
}

}  // namespace tailrace::kafka
