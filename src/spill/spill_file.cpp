#include "spill/spill_file.h"

#include <algorithm>
#include <utility>

#include "common/bytes.h"

namespace tailrace {
namespace {

constexpr size_t kBufferBytes = size_t{32} << 10;

}  // namespace

void SpillFile::Append(std::string_view bytes) {
  tail_ += bytes;
  if (tail_.size() < kBufferBytes) return;
  if (!file_) file_ = FileHandle::CreateTemporary();
  file_->Write(tail_);
  written_ += tail_.size();
  tail_.clear();
}

void SpillFile::AppendRecord(std::string_view record) {
  AppendNative<uint64_t>(tail_, record.size());
  Append(record);
}

void SpillFile::Read(uint64_t offset, size_t size, std::string& out) const {
  const size_t from_file = offset < written_ ? std::min(size, written_ - offset) : 0;
  if (from_file > 0) file_.value().Read(offset, from_file, out);
  if (from_file < size) out.append(tail_, offset + from_file - written_, size - from_file);
}

std::optional<std::string_view> RecordReader::Next() {
  if (consumed_bytes_ == buffer_.size() && next_ == end_) return std::nullopt;
  return ReadBytes(LoadNative<uint64_t>(ReadBytes(sizeof(uint64_t))));
}

std::string_view RecordReader::ReadBytes(size_t size) {
  if (buffer_.size() - consumed_bytes_ < size) {
    buffer_.erase(0, std::exchange(consumed_bytes_, 0));
    const size_t read_size = std::min(std::max(size - buffer_.size(), kBufferBytes), end_ - next_);
    file_->Read(std::exchange(next_, next_ + read_size), read_size, buffer_);
  }
  return std::string_view(buffer_).substr(std::exchange(consumed_bytes_, consumed_bytes_ + size),
                                          size);
}

}  // namespace tailrace
