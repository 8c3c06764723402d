#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/arena.h"
#include "common/bytes.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// One column value: bytes in the source's encoding, NULL, or absent. An absent value is omitted
// from the row image, and is therefore unchanged.
struct Cell {
  static constexpr int32_t kNull = -1;
  static constexpr int32_t kAbsent = -2;

  const char* data = nullptr;
  int32_t size = kNull;

  static Cell FromBytes(std::string_view bytes) {
    return {std::to_address(bytes.begin()), static_cast<int32_t>(bytes.size())};
  }
  static Cell Absent() { return {.size = kAbsent}; }

  [[nodiscard]] bool null() const { return size == kNull; }
  [[nodiscard]] bool absent() const { return size == kAbsent; }
  [[nodiscard]] bool has_bytes() const { return size >= 0; }
  [[nodiscard]] std::string_view bytes() const { return {data, static_cast<size_t>(size)}; }
};

// A view of one cell per column, each packed as its size (four bytes, big-endian) and its bytes.
class Row {
 public:
  Row() = default;
  explicit Row(const char* packed) : packed_(packed) {}

  static Row Pack(std::span<const Cell> cells, Arena& arena);
  static size_t GetPackedSize(std::span<const Cell> cells);
  static Row PackInto(char* out, std::span<const Cell> cells);

  void Unpack(std::span<Cell> cells) const {
    const char* cursor = packed_;
    for (Cell& cell : cells) {
      cell = {cursor + sizeof(int32_t), LoadBigEndian<int32_t>(cursor)};
      cursor = cell.data + (cell.has_bytes() ? cell.size : 0);
    }
  }

  // Prefetches the start of the row into the CPU cache, ahead of Unpack().
  void Prefetch() const {
    if (packed_ == nullptr) return;
    __builtin_prefetch(packed_);
    __builtin_prefetch(packed_ + 64);
  }

  // Returns the packed row. `cells` must be the result of Unpack().
  [[nodiscard]] std::string_view GetPackedBytes(std::span<const Cell> cells) const {
    return {packed_, GetPackedSize(cells)};
  }

  explicit operator bool() const { return packed_ != nullptr; }

 private:
  const char* packed_ = nullptr;
};

// Identifies a row in a message, as in "id=7". Uses the first columns if the table has no key.
std::string FormatRowKey(const TableSchema& schema, std::span<const Cell> cells);

}  // namespace tailrace
