#include "spill/external_sorter.h"

#include <algorithm>
#include <utility>

namespace tailrace {
namespace {

// Smaller runs would take more memory to merge than they save.
constexpr size_t kMinMemoryBytes = size_t{2} << 20;

}  // namespace

ExternalSorter::ExternalSorter(size_t memory_limit_bytes)
    : memory_limit_bytes_(std::max(memory_limit_bytes, kMinMemoryBytes)) {}

void ExternalSorter::Add(std::string_view record) {
  records_.push_back(arena_.Copy(record));
  if (arena_.used() + (records_.capacity() * sizeof(std::string_view)) >= memory_limit_bytes_)
    Spill();
}

std::optional<std::string_view> ExternalSorter::Next() {
  if (!std::exchange(merging_, true)) {
    Spill();
    for (RecordReader& run : runs_) Advance(&run);
  }
  if (last_run_ != nullptr) Advance(std::exchange(last_run_, nullptr));
  if (cursors_.empty()) return std::nullopt;
  const auto [record, run] = cursors_.top();
  cursors_.pop();
  last_run_ = run;
  return record;
}

void ExternalSorter::Spill() {
  std::ranges::sort(records_);
  const uint64_t begin = file_.size();
  for (const std::string_view record : std::exchange(records_, {})) file_.AppendRecord(record);
  runs_.emplace_back(file_, begin, file_.size());
  arena_ = {};
}

void ExternalSorter::Advance(RecordReader* run) {
  if (const auto record = run->Next()) cursors_.emplace(*record, run);
}

}  // namespace tailrace
