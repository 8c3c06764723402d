#include "engine/connector_support/key_value_metadata.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/connector_support/pipeline_lock.h"
#include "model/state/serialization.h"

namespace tailrace {
namespace {

// Zero-pads `id`, so that keys sort numerically.
std::string MakeNumberedKey(std::string_view prefix, int64_t id) {
  return fmt::format("{}{:019}", prefix, id);
}

std::vector<int64_t> ListKeyNumbers(const KeyValueStore& store, std::string_view prefix) {
  std::vector<int64_t> ids;
  for (const std::string& key : store.ListKeys(prefix)) {
    const std::optional<int64_t> id = ToNumber<int64_t>(key.substr(prefix.size()));
    if (!id) throw MakeCorruptStateError("unexpected key " + key);
    ids.push_back(*id);
  }
  return ids;
}

}  // namespace

std::string MakeQueueKeyPrefix(const std::string& queue) {
  return fmt::format("{}{}/", kQueueKeyPrefix, queue);
}

std::vector<int64_t> KeyValueRejectStore::ListIds(size_t limit) {
  std::vector<int64_t> ids = ListKeyNumbers(store_, kRejectKeyPrefix);
  ids.resize(std::min(ids.size(), limit));
  return ids;
}

std::vector<Reject> KeyValueRejectStore::Fetch(std::span<const int64_t> ids) {
  std::vector<std::string> keys;
  for (const int64_t id : ids) keys.push_back(MakeNumberedKey(kRejectKeyPrefix, id));
  std::vector<Reject> rejects;
  for (const auto& [key, text] : store_.Fetch(keys)) {
    try {
      rejects.push_back(Json::parse(text).get<Reject>());
    } catch (const Json::exception&) {  // Its message may quote a row's values.
      throw MakeCorruptStateError(fmt::format("the record {} cannot be read", key));
    }
  }
  return rejects;
}

void KeyValueRejectStore::Update(std::span<const Reject> added, std::span<const int64_t> removed) {
  for (const int64_t id : removed) store_.Erase(MakeNumberedKey(kRejectKeyPrefix, id));
  for (const Reject& reject : added)
    store_.Put(MakeNumberedKey(kRejectKeyPrefix, reject.id), DumpJson(reject));
}

void KeyValueQueueStore::Append(const std::string& queue, const std::string& text) {
  const auto [last, is_new] = last_ids_.try_emplace(queue);
  if (const auto ids = is_new ? ListIds(queue) : std::vector<int64_t>(); !ids.empty())
    last->second = ids.back();
  store_.Put(MakeNumberedKey(MakeQueueKeyPrefix(queue), ++last->second), text);
}

std::vector<int64_t> KeyValueQueueStore::ListIds(const std::string& queue) {
  return ListKeyNumbers(store_, MakeQueueKeyPrefix(queue));
}

std::string KeyValueQueueStore::Fetch(const std::string& queue, int64_t id) {
  auto texts = store_.Fetch({MakeNumberedKey(MakeQueueKeyPrefix(queue), id)});
  if (texts.empty()) throw MakeFencedError(pipeline_);
  return std::move(texts.begin()->second);
}

void KeyValueQueueStore::Remove(const std::string& queue, int64_t id) {
  store_.Erase(MakeNumberedKey(MakeQueueKeyPrefix(queue), id));
}

void KeyValueQueueStore::Clear(const std::string& queue) {
  for (const int64_t id : ListIds(queue)) Remove(queue, id);
}

}  // namespace tailrace
