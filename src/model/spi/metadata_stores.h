#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/state/reject.h"

// A pipeline's rejects and queues in the target. Writes belong to the target's open transaction.
namespace tailrace {

class RejectStore {
 public:
  virtual ~RejectStore() = default;

  // Returns the lowest `limit` ids, in ascending order.
  virtual std::vector<int64_t> ListIds(size_t limit) = 0;
  // Returns those of the rejects that exist, in id order.
  virtual std::vector<Reject> Fetch(std::span<const int64_t> ids) = 0;
  virtual void Update(std::span<const Reject> added, std::span<const int64_t> removed) = 0;

  std::vector<Reject> List(size_t limit = INT64_MAX) { return Fetch(ListIds(limit)); }
};

// Durable queues of strings. Only one connection may append to a queue.
class QueueStore {
 public:
  virtual ~QueueStore() = default;

  virtual void Append(const std::string& queue, const std::string& text) = 0;
  // Returns the entries' ids in the order in which they were appended.
  virtual std::vector<int64_t> ListIds(const std::string& queue) = 0;
  // These two throw if another connection has already removed the entry.
  virtual std::string Fetch(const std::string& queue, int64_t id) = 0;
  virtual void Remove(const std::string& queue, int64_t id) = 0;
  virtual void Clear(const std::string& queue) = 0;
};

}  // namespace tailrace
