#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

namespace tailrace {

static_assert(std::endian::native == std::endian::little);

// Loads a number in the host's byte order.
template <typename Number>
Number LoadNative(std::string_view bytes) {
  Number number{};
  std::memcpy(&number, std::to_address(bytes.begin()), std::min(sizeof number, bytes.size()));
  return number;
}

template <typename Number>
void AppendNative(std::string& out, Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  out.append(bytes.data(), bytes.size());
}

template <typename Int>
Int LoadBigEndian(const char* bytes) {
  return std::byteswap(LoadNative<Int>({bytes, sizeof(Int)}));
}

template <typename Int>
void StoreBigEndian(char* out, Int value) {
  value = std::byteswap(value);
  std::memcpy(out, &value, sizeof value);
}

template <typename Int>
void AppendBigEndian(std::string& out, Int value) {
  AppendNative(out, std::byteswap(value));
}

// Reads a binary message sequentially. Reading past the end throws.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view ReadBytes(size_t size) {
    if (size > rest_.size()) ThrowTruncated();
    const std::string_view prefix = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return prefix;
  }

  template <typename Int>
  Int Read() {
    return LoadBigEndian<Int>(&ReadBytes(sizeof(Int)).front());
  }

  // Reads an unsigned integer of `size` bytes, at most eight.
  uint64_t ReadLittleEndian(size_t size) {
    const std::string_view bytes = ReadBytes(size);
    uint64_t number = 0;
    while (size-- > 0) number = (number << 8) | static_cast<uint8_t>(bytes[size]);
    return number;
  }

  // Returns the text up to the next NUL byte, and consumes the NUL.
  std::string_view ReadTerminated() {
    const std::string_view text = ReadBytes(rest_.find('\0'));
    ReadBytes(1);
    return text;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  [[noreturn]] static void ThrowTruncated();

  std::string_view rest_;
};

// FNV-1a. Lock names that other releases must find derive from this hash, so it must never change.
uint64_t StableHash(std::string_view text);

}  // namespace tailrace
