#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/spi/metadata_stores.h"

// Rejects and queues for a target whose metadata is a key-value store.
namespace tailrace {

inline constexpr std::string_view kRejectKeyPrefix = "reject/";
inline constexpr std::string_view kQueueKeyPrefix = "queue/";

// Returns the prefix of the keys of the entries of `queue`.
std::string MakeQueueKeyPrefix(const std::string& queue);

// Reads include the uncommitted writes of the open transaction.
class KeyValueStore {
 public:
  virtual ~KeyValueStore() = default;

  // Returns the sorted keys that start with `prefix`.
  [[nodiscard]] virtual std::vector<std::string> ListKeys(std::string_view prefix) const = 0;
  // Returns the values of those of `keys` that exist.
  virtual std::map<std::string, std::string> Fetch(const std::vector<std::string>& keys) = 0;
  virtual void Put(const std::string& key, std::string_view text) = 0;
  virtual void Erase(const std::string& key) = 0;
};

class KeyValueRejectStore final : public RejectStore {
 public:
  explicit KeyValueRejectStore(KeyValueStore& store) : store_(store) {}

  std::vector<int64_t> ListIds(size_t limit) override;
  std::vector<Reject> Fetch(std::span<const int64_t> ids) override;
  void Update(std::span<const Reject> added, std::span<const int64_t> removed) override;

 private:
  KeyValueStore& store_;
};

class KeyValueQueueStore final : public QueueStore {
 public:
  KeyValueQueueStore(KeyValueStore& store, std::string pipeline)
      : store_(store), pipeline_(std::move(pipeline)) {}

  void Append(const std::string& queue, const std::string& text) override;
  std::vector<int64_t> ListIds(const std::string& queue) override;
  std::string Fetch(const std::string& queue, int64_t id) override;
  void Remove(const std::string& queue, int64_t id) override;
  void Clear(const std::string& queue) override;

 private:
  KeyValueStore& store_;
  const std::string pipeline_;
  std::map<std::string, int64_t> last_ids_;  // By queue. Avoids listing it for each entry.
};

}  // namespace tailrace
