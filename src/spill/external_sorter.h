#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <string_view>
#include <utility>
#include <vector>

#include "common/arena.h"
#include "spill/spill_file.h"

namespace tailrace {

// External merge sort of records in bytewise order, using about `memory_limit_bytes` of memory.
class ExternalSorter {
 public:
  explicit ExternalSorter(size_t memory_limit_bytes);

  void Add(std::string_view record);

  // Returns the next record, valid until the next call, or nullopt after the last. Add() must not
  // be called afterwards.
  std::optional<std::string_view> Next();

 private:
  using MergeCursor = std::pair<std::string_view, RecordReader*>;  // A record and its run.

  void Spill();
  void Advance(RecordReader* run);

  const size_t memory_limit_bytes_;
  Arena arena_;
  std::vector<std::string_view> records_;
  SpillFile file_;
  std::deque<RecordReader> runs_;
  std::priority_queue<MergeCursor, std::vector<MergeCursor>, std::greater<>> cursors_;
  RecordReader* last_run_ = nullptr;  // The run of the record that was returned last.
  bool merging_ = false;
};

}  // namespace tailrace
