#include "connectors/mysql/binlog/event_spool.h"

namespace tailrace::mysql {
namespace {

constexpr size_t kMaxSpoolMemoryBytes = size_t{4} << 20;

}  // namespace

void EventSpool::Add(const Event& event) {
  ++count_;
  if (file_.size() > 0 || memory_.size() + event.bytes.size() > kMaxSpoolMemoryBytes)
    return file_.AppendRecord(event.bytes);
  AppendNative(memory_, event.bytes.size());
  memory_ += event.bytes;
}

void EventSpool::RollBackTo(size_t kept_count) {
  while (!rolled_back_ranges_.empty() && rolled_back_ranges_.back().first >= kept_count)
    rolled_back_ranges_.pop_back();
  rolled_back_ranges_.emplace_back(kept_count, count_);
}

std::optional<Event> EventSpool::Next() {
  if (read_count_ == count_) return std::nullopt;
  while (range_index_ < rolled_back_ranges_.size() &&
         rolled_back_ranges_[range_index_].second <= read_count_)
    ++range_index_;
  ++read_count_;
  if (memory_offset_ < memory_.size()) {
    const std::string_view rest = std::string_view(memory_).substr(memory_offset_);
    const auto size = LoadNative<size_t>(rest);
    memory_offset_ += sizeof size + size;
    return Event(rest.substr(sizeof size, size));
  }
  if (!file_reader_) file_reader_.emplace(file_, 0, file_.size());
  return Event(file_reader_->Next().value());
}

}  // namespace tailrace::mysql
