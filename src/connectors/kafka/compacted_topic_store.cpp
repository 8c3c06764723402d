#include "connectors/kafka/compacted_topic_store.h"

#include <fmt/format.h>

#include <utility>

#include "common/strings.h"
#include "connectors/kafka/admin.h"
#include "connectors/kafka/partition_consumer.h"

namespace tailrace::kafka {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;
// A commit is acknowledged shortly before it becomes visible to consumers.
constexpr Duration kVisibilityTimeout(500);

std::string MakeChunkKey(const std::string& key, size_t index) {
  return fmt::format("{}#{}", key, index);
}

}  // namespace

void CompactedTopicStore::Load(Client& client, ReadConsistency consistency) {
  *this = CompactedTopicStore(topic_);
  if (DescribeTopics(client, {topic_}).empty()) return;
  const Partition partition{topic_, 0};
  const int64_t high = GetWatermarks(client, {partition}, Watermark::kHigh).at(partition);
  const Duration timeout =
      consistency == ReadConsistency::kExclusive ? Duration::max() : kVisibilityTimeout;
  PartitionConsumer consumer(client, partition);
  while (const Message message = consumer.Next(high, timeout)) {
    const size_t separator = GetKey(message).rfind('#');
    const std::string key(GetKey(message).substr(0, separator));
    const std::optional<size_t> index = ToNumber<size_t>(GetKey(message).substr(separator + 1));
    if (separator == std::string_view::npos || !index) {
      ThrowIfAnyError(
          {{.message = fmt::format("topic {} has a message that tailrace did not write", topic_),
            .hint = "choose another prefix or --name"}});
    }
    if (consistency == ReadConsistency::kBestEffort && key.starts_with(kQueueKeyPrefix)) continue;
    Chunks& chunks = entries_[key];
    if (message->payload != nullptr) {
      chunks[*index] = StoreChunk(key, GetPayload(message));
    } else {
      chunks.erase(*index);
    }
    if (chunks.empty()) entries_.erase(key);
  }
  end_offset_ = consumer.end_offset();
}

std::optional<std::string> CompactedTopicStore::Get(const std::string& key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  std::string text;
  for (const auto& [index, chunk] : found->second) AppendChunk(chunk, text);
  return text;
}

std::map<std::string, std::string> CompactedTopicStore::Fetch(
    const std::vector<std::string>& keys) {
  std::map<std::string, std::string> texts;
  for (const std::string& key : keys) {
    if (std::optional<std::string> text = Get(key)) texts[key] = std::move(*text);
  }
  return texts;
}

std::vector<std::string> CompactedTopicStore::ListKeys(std::string_view prefix) const {
  std::vector<std::string> keys;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry)
    keys.push_back(entry->first);
  return keys;
}

bool CompactedTopicStore::HasRetainedValue(
    Client& client,
    const std::function<bool(const std::string&, std::string_view)>& matches) const {
  if (!exists()) return false;
  PartitionConsumer consumer(client, {topic_, 0});
  std::string key;
  std::string text;
  size_t chunk_count = 0;
  // A value's chunks are adjacent. Compaction may have removed the first ones.
  while (const Message message = consumer.Next()) {
    if (message->payload == nullptr) continue;
    if (GetKey(message).ends_with("#0")) {
      if (chunk_count > 0 && matches(key, text)) return true;
      key = GetKey(message).substr(0, GetKey(message).rfind('#'));
      text.clear();
      chunk_count = 0;
    }
    if (GetKey(message) != MakeChunkKey(key, chunk_count)) continue;
    text += GetPayload(message);
    ++chunk_count;
  }
  return chunk_count > 0 && matches(key, text);
}

void CompactedTopicStore::Put(const std::string& key, std::string_view text) {
  Erase(key);
  Chunks& chunks = entries_[key];
  for (size_t index = 0; index == 0 || index * kChunkBytes < text.size(); ++index)
    chunks[index] = StoreChunk(key, text.substr(index * kChunkBytes, kChunkBytes));
}

void CompactedTopicStore::Erase(const std::string& key) {
  auto entry = entries_.extract(key);
  committed_.try_emplace(key, entry ? std::move(entry.mapped()) : Chunks());
}

void CompactedTopicStore::Commit(Client& client, Producer& producer) {
  if (!exists() && !committed_.empty()) {
    // The active segment is never compacted and is read at every start. 50 MiB is some services'
    // minimum.
    CreateTopic(client, topic_, 1, {{"cleanup.policy", "compact"}, {"segment.bytes", "52428800"}});
    end_offset_ = 0;
  }
  std::string text;
  for (const auto& [key, before] : committed_) {
    static const Chunks none;
    const auto found = entries_.find(key);
    const Chunks& current = found != entries_.end() ? found->second : none;
    for (const auto& [index, chunk] : current) {
      text.clear();
      AppendChunk(chunk, text);
      producer.Send(topic_, 0, MakeChunkKey(key, index), text);
    }
    for (const auto& [index, chunk] : before) {
      if (!current.contains(index))
        producer.Send(topic_, 0, MakeChunkKey(key, index), std::nullopt);
    }
  }
  producer.Commit();
  committed_.clear();
  const auto spilled = entries_.lower_bound(kQueueKeyPrefix);
  if (spilled == entries_.end() || !spilled->first.starts_with(kQueueKeyPrefix)) spill_ = {};
}

void CompactedTopicStore::Rollback() {
  for (auto& [key, before] : std::exchange(committed_, {})) {
    entries_.erase(key);
    if (!before.empty()) entries_[key] = std::move(before);
  }
}

CompactedTopicStore::Chunk CompactedTopicStore::StoreChunk(std::string_view key,
                                                           std::string_view text) {
  if (!key.starts_with(kQueueKeyPrefix)) return std::string(text);
  const Extent extent{spill_.size(), text.size()};
  spill_.Append(text);
  return extent;
}

void CompactedTopicStore::AppendChunk(const Chunk& chunk, std::string& out) const {
  if (const auto* extent = std::get_if<Extent>(&chunk)) {
    spill_.Read(extent->offset, extent->size, out);
  } else {
    out += std::get<std::string>(chunk);
  }
}

}  // namespace tailrace::kafka
