#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/mysql/binlog/events.h"
#include "spill/spill_file.h"

namespace tailrace::mysql {

// Buffers one transaction's events, spilling to disk, until it commits or rolls back.
class EventSpool {
 public:
  [[nodiscard]] size_t count() const { return count_; }
  void Add(const Event& event);
  // Marks all but the first `kept_count` events as rolled back.
  void RollBackTo(size_t kept_count);

  // Returns the next event, valid until the next call, or nullopt at the end. Add() must not be
  // called afterwards.
  std::optional<Event> Next();
  // Whether the event that Next() last returned was rolled back.
  [[nodiscard]] bool rolled_back() const {
    return range_index_ < rolled_back_ranges_.size() &&
           rolled_back_ranges_[range_index_].first < read_count_;
  }

 private:
  std::string memory_;  // The first events, length-prefixed. The rest are in `file_`.
  SpillFile file_;
  size_t count_ = 0;
  std::vector<std::pair<size_t, size_t>> rolled_back_ranges_;  // Event indexes, ascending.

  size_t read_count_ = 0;
  size_t memory_offset_ = 0;
  size_t range_index_ = 0;
  std::optional<RecordReader> file_reader_;
};

}  // namespace tailrace::mysql
