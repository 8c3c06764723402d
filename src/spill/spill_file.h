#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/file_handle.h"

namespace tailrace {

// An append-only byte buffer that may exceed memory. All but its tail is written to an unlinked
// file in TMPDIR, which cannot outlive the process.
class SpillFile {
 public:
  [[nodiscard]] uint64_t size() const { return written_ + tail_.size(); }

  void Append(std::string_view bytes);
  // Appends `record` with a length prefix, for a RecordReader.
  void AppendRecord(std::string_view record);
  // Appends the `size` bytes at `offset` to `out`.
  void Read(uint64_t offset, size_t size, std::string& out) const;

 private:
  std::optional<FileHandle> file_;
  uint64_t written_ = 0;
  std::string tail_;
};

class RecordReader {
 public:
  RecordReader(const SpillFile& file, uint64_t begin, uint64_t end)
      : file_(&file), next_(begin), end_(end) {}

  // Returns the next record, valid until the next call, or nullopt after the last.
  std::optional<std::string_view> Next();

 private:
  std::string_view ReadBytes(size_t size);

  const SpillFile* file_;
  uint64_t next_;  // The first byte that is not in the buffer.
  uint64_t end_;
  std::string buffer_;
  size_t consumed_bytes_ = 0;
};

}  // namespace tailrace
