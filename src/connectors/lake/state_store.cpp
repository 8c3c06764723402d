#include "connectors/lake/state_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "connectors/lake/inspection.h"
#include "connectors/lake/paths.h"
#include "engine/connector_support/pipeline_lock.h"
#include "model/state/serialization.h"

namespace tailrace::lake {

PipelineState LakeStateStore::ParseState(const std::string& name, const StoredPipeline& stored) {
  CheckStateFormat(name, stored.format);
  PipelineState state{name, ParseDefinition(stored.definition), ParseCheckpoint(stored.checkpoint)};
  for (const auto& [id, table] : stored.tables)
    state.tables.push_back(ParseTableState(table.state));
  std::ranges::sort(state.tables, {}, [](const TableState& table) { return table.schema->name; });
  return state;
}

std::optional<PipelineState> LakeStateStore::Load() {
  const StoredPipeline& stored = GetStoredPipeline();
  revision_ = stored.revision;
  if (revision_ == 0) return std::nullopt;
  return ParseState(name_, stored);
}

void LakeStateStore::Save(const StateUpdate& update, bool running, LakeMetadata& metadata) {
  if (update.pipeline == nullptr && update.load_tables.empty()) return;
  StoredPipeline& stored = metadata.pipelines[name_];
  if (update.pipeline != nullptr) {
    if (stored.revision != revision_) throw MakeFencedError(name_);
    stored.format = kStateFormat;
    stored.revision = next_revision_ = metadata.generation;
    stored.running = running;
    stored.definition = ToJson(update.pipeline->definition);
    stored.checkpoint = ToJson(update.pipeline->checkpoint);
  }
  update.CheckExpected([&](const TableState& table) {
    const auto found = stored.tables.find(table.schema->id);
    return found != stored.tables.end() ? found->second.state : "";
  });
  update.CheckOwners([&](const TableName& target) {
    return FindOtherOwner(MakeEntityName(target), metadata, name_);
  });
  const auto put_table = [&](const TableState* table) {
    stored.tables[table->schema->id] = {MakeEntityName(table->target), ToJson(*table)};
  };
  for (const TableState* table : update.removed) stored.tables.erase(table->schema->id);
  std::ranges::for_each(update.added, put_table);
  std::ranges::for_each(update.changed, put_table);
}

bool LakeStateStore::IsMarkedRunning(const LakeMetadata& metadata) const {
  const auto stored = metadata.pipelines.find(name_);
  return stored != metadata.pipelines.end() && stored->second.running &&
         stored->second.revision == revision_;
}

void LakeStateStore::DeleteState(LakeMetadata& metadata) const {
  if (metadata.pipelines[name_].revision != revision_) throw MakeFencedError(name_);
  metadata.pipelines.erase(name_);
  LakeTransaction::IncrementRevision(metadata, GetQueueResource());
}

Position LakeStateStore::GetStoredPosition() {
  const StoredPipeline& stored = GetStoredPipeline();
  if (stored.revision == 0) return {};
  return ParseCheckpoint(stored.checkpoint).position.value_or(Position());
}

void LakeStateStore::Append(const std::string& queue, const std::string& text) {
  transaction_.ApplyEdit([this, queue, object = transaction_.StageObject(GetQueueResource(), text)](
                             LakeMetadata& metadata) {
    std::vector<QueueEntry>& entries = metadata.pipelines[name_].queues[queue];
    entries.push_back({entries.empty() ? 1 : entries.back().id + 1, object});
  });
}

std::vector<int64_t> LakeStateStore::ListIds(const std::string& queue) {
  const auto& queues = GetStoredPipeline().queues;
  if (!queues.contains(queue)) return {};
  return MapToVector(queues.at(queue), &QueueEntry::id);
}

std::string LakeStateStore::Fetch(const std::string& queue, int64_t id) {
  return FetchObject(GetQueueObjectName(queue, id));
}

std::string LakeStateStore::GetQueueObjectName(const std::string& queue, int64_t id) {
  const auto& queues = GetStoredPipeline().queues;
  if (const auto entries = queues.find(queue); entries != queues.end()) {
    const auto entry = std::ranges::find(entries->second, id, &QueueEntry::id);
    if (entry != entries->second.end()) return entry->object;
  }
  throw MakeWriteConflictError(GetQueueResource());
}

void LakeStateStore::Remove(const std::string& queue, int64_t id) {
  transaction_.RequestCleanup();
  // Matches by object name, because ids are reused after the queue has been empty.
  transaction_.ApplyEdit(
      [this, queue, object = GetQueueObjectName(queue, id)](LakeMetadata& metadata) {
        auto& queues = metadata.pipelines[name_].queues;
        if (std::erase_if(queues[queue],
                          [&](const QueueEntry& entry) { return entry.object == object; }) == 0)
          throw MakeWriteConflictError(GetQueueResource());
        if (queues[queue].empty()) queues.erase(queue);
      });
}

void LakeStateStore::Clear(const std::string& queue) {
  transaction_.RequestCleanup();
  transaction_.ApplyEdit(
      [this, queue](LakeMetadata& metadata) { metadata.pipelines[name_].queues.erase(queue); });
}

std::vector<int64_t> LakeStateStore::ListIds(size_t limit) {
  std::vector<int64_t> ids;
  for (const RejectSegment& segment : GetStoredPipeline().rejects) ids.append_range(segment.ids);
  std::ranges::sort(ids);
  ids.resize(std::min(ids.size(), limit));
  return ids;
}

std::vector<Reject> LakeStateStore::Fetch(std::span<const int64_t> ids) {
  std::vector<Reject> rejects;
  if (ids.empty()) return rejects;
  const std::set<int64_t> requested(ids.begin(), ids.end());
  for (const RejectSegment& segment : std::vector(GetStoredPipeline().rejects)) {
    std::set<int64_t> segment_ids;
    std::ranges::copy_if(segment.ids, std::inserter(segment_ids, segment_ids.end()),
                         [&](int64_t id) { return requested.contains(id); });
    if (segment_ids.empty()) continue;
    try {
      for (const Json& json : Json::parse(FetchObject(segment.object))) {
        if (segment_ids.contains(json.at("id").get<int64_t>()))
          rejects.push_back(json.get<Reject>());
      }
    } catch (const Json::exception& error) {
      throw MakeUnreadableFileError(client_.GetDisplayPath(segment.object), error);
    }
  }
  std::ranges::sort(rejects, {}, &Reject::id);
  return rejects;
}

void LakeStateStore::Update(std::span<const Reject> added, std::span<const int64_t> removed) {
  std::map<std::string, std::pair<Json, RejectSegment>> by_table;
  for (const Reject& reject : added) {
    auto& [json, segment] = by_table[reject.table_id];
    json.push_back(reject);
    segment.ids.push_back(reject.id);
  }
  for (auto& [table, entry] : by_table) {
    entry.second.object = transaction_.StageObject(
        fmt::format("the rejects of {} in pipeline {}", table, name_), DumpJson(entry.first));
    transaction_.ApplyEdit([this, segment = entry.second](LakeMetadata& metadata) {
      metadata.pipelines[name_].rejects.push_back(segment);
    });
  }
  if (removed.empty()) return;
  transaction_.RequestCleanup();
  transaction_.ApplyEdit(
      [this, removed_ids = std::set(removed.begin(), removed.end())](LakeMetadata& metadata) {
        std::vector<RejectSegment>& segments = metadata.pipelines[name_].rejects;
        for (RejectSegment& segment : segments)
          std::erase_if(segment.ids, [&](int64_t id) { return removed_ids.contains(id); });
        std::erase_if(segments, [](const RejectSegment& segment) { return segment.ids.empty(); });
      });
}

const StoredPipeline& LakeStateStore::GetStoredPipeline() {
  static const StoredPipeline none;
  const auto& pipelines = transaction_.GetMetadata().pipelines;
  const auto found = pipelines.find(name_);
  return found != pipelines.end() ? found->second : none;
}

std::string LakeStateStore::FetchObject(const std::string& object) {
  if (std::optional<stores::Object> found = client_.store().Get(object))
    return std::move(found->bytes);
  if (!ListReferencedObjects(*client_.ReloadMetadata()).contains(object))
    throw MakeWriteConflictError("pipeline " + name_);
  throw MakeCorruptFileError(client_.GetDisplayPath(object), "is missing");
}

}  // namespace tailrace::lake
