#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "connectors/kafka/producer.h"
#include "engine/connector_support/key_value_metadata.h"
#include "spill/spill_file.h"

namespace tailrace::kafka {

enum class ReadConsistency : uint8_t {
  kBestEffort,  // Another process may be writing.
  kExclusive,   // Other writers are fenced; all of their commits must be read.
};

// A key-value store on a compacted topic. Values may have any length, and writes commit in a
// Producer's transaction. Queue entries are spilled to disk, and loaded only by the lock owner.
class CompactedTopicStore : public KeyValueStore {
 public:
  explicit CompactedTopicStore(std::string topic) : topic_(std::move(topic)) {}

  // Replaces the contents with those of the topic, which need not exist.
  void Load(Client& client, ReadConsistency consistency);

  [[nodiscard]] const std::string& topic() const { return topic_; }
  [[nodiscard]] bool exists() const { return end_offset_ >= 0; }
  // The offset up to which Load() read the topic.
  [[nodiscard]] int64_t end_offset() const { return end_offset_; }

  [[nodiscard]] std::optional<std::string> Get(const std::string& key) const;
  std::map<std::string, std::string> Fetch(const std::vector<std::string>& keys) override;
  [[nodiscard]] std::vector<std::string> ListKeys(std::string_view prefix) const override;

  // Scans the topic in order, including overwritten and erased values that are not yet compacted.
  // Returns true at the first one that satisfies `matches(key, value)`.
  bool HasRetainedValue(
      Client& client,
      const std::function<bool(const std::string&, std::string_view)>& matches) const;

  void Put(const std::string& key, std::string_view text) override;
  void Erase(const std::string& key) override;

  // Sends the pending writes and commits the producer's transaction. Creates the topic if
  // necessary.
  void Commit(Client& client, Producer& producer);
  void Rollback();

 private:
  struct Extent {
    uint64_t offset;
    size_t size;
  };
  using Chunk = std::variant<std::string, Extent>;  // The payload of one message.
  using Chunks = std::map<size_t, Chunk>;

  Chunk StoreChunk(std::string_view key, std::string_view text);
  void AppendChunk(const Chunk& chunk, std::string& out) const;

  std::string topic_;
  int64_t end_offset_ = -1;
  std::map<std::string, Chunks, std::less<>> entries_;  // No entry is empty.
  std::map<std::string, Chunks> committed_;  // The last committed values of modified keys.
  SpillFile spill_;
};

}  // namespace tailrace::kafka
