#pragma once

#include <sys/types.h>
#include <zlib.h>

#include <optional>
#include <string>

#include "common/file_handle.h"

namespace tailrace::feed {

// Reads a pipe or a file that may grow. Decompresses gzip.
class ByteStream {
 public:
  enum class ReadStatus : uint8_t { kBytes, kNothing, kEnd };

  // The path "-" is standard input. With `once`, a file ends at its current size. A pipe ends when
  // it is closed.
  ByteStream(const std::string& path, bool once);
  ~ByteStream();

  // Appends up to about `max_bytes` to `out`. Blocks only briefly.
  ReadStatus Read(std::string& out, size_t max_bytes);
  // Later Read() calls return only data that is already buffered.
  void StopReading() { stopped_ = true; }
  // Returns true if the path now refers to a different file.
  [[nodiscard]] bool IsRotated() const;
  // Returns true if the most recently read bytes have changed in the file.
  [[nodiscard]] bool IsRewritten() const;

 private:
  ReadStatus ReadRaw(std::string& out, size_t max_bytes);
  void Inflate(std::string& out, size_t max_bytes);
  [[noreturn]] void ThrowReadError(const std::string& reason, const char* hint = "") const;

  const std::string path_;
  std::optional<FileHandle> file_;
  int fd_ = 0;  // Standard input, unless there is a file.
  bool is_regular_file_ = false;
  bool stopped_ = false;
  ino_t inode_ = 0;
  int64_t offset_ = 0;
  int64_t end_offset_ = INT64_MAX;
  std::string last_bytes_;  // Some bytes just before `offset_`.

  bool is_format_detected_ = false;
  std::string raw_;  // Not yet inflated.
  std::optional<z_stream> gzip_;
  bool in_member_ = false;
};

}  // namespace tailrace::feed
