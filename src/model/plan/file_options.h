#pragma once

#include <cstdint>

namespace tailrace {

enum class Compression : uint8_t { kZstd, kSnappy, kGzip, kLz4, kNone };

// Options for writing a lake's data files. They may differ between runs.
struct FileOptions {
  static constexpr uint64_t kFileSizeLimitBytes = uint64_t{4} << 30;

  uint64_t max_file_bytes = 250'000'000;
  Compression compression = Compression::kZstd;
};

}  // namespace tailrace
