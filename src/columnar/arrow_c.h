#pragma once

#include <arrow/c/abi.h>

// Wrappers for the Arrow C stream interface, which ADBC drivers use and which compiles quickly.
namespace tailrace::columnar {

// Owns an ArrowArrayStream until a consumer takes ownership.
class OwnedArrowStream {
 public:
  OwnedArrowStream() = default;
  OwnedArrowStream(const OwnedArrowStream&) = delete;
  OwnedArrowStream& operator=(const OwnedArrowStream&) = delete;
  ~OwnedArrowStream() {
    if (stream_.release != nullptr) stream_.release(&stream_);
  }

  ArrowArrayStream* get() { return &stream_; }

 private:
  ArrowArrayStream stream_{};
};

}  // namespace tailrace::columnar
