#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace tailrace {

// Bump allocator that frees all of its memory on destruction. Moving it keeps pointers valid.
class Arena {
 public:
  char* Allocate(size_t size) {
    used_bytes_ += size;
    // A large allocation gets a dedicated block, which limits the unused space per block.
    if (size > kBlockSize / 8) return AddBlock(size);
    if (size > remaining_bytes_) {
      next_ = AddBlock(kBlockSize);
      remaining_bytes_ = kBlockSize;
    }
    remaining_bytes_ -= size;
    return std::exchange(next_, next_ + size);
  }

  std::string_view Copy(std::string_view bytes) {
    char* copy = Allocate(bytes.size());
    std::ranges::copy(bytes, copy);
    return {copy, bytes.size()};
  }

  [[nodiscard]] size_t used() const { return used_bytes_; }

 private:
  static constexpr size_t kBlockSize = size_t{256} * 1024;

  char* AddBlock(size_t size) {
    return blocks_.emplace_back(std::make_unique_for_overwrite<char[]>(size)).get();
  }

  std::vector<std::unique_ptr<char[]>> blocks_;
  char* next_ = nullptr;
  size_t remaining_bytes_ = 0;
  size_t used_bytes_ = 0;
};

}  // namespace tailrace
