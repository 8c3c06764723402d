#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/change/row.h"

namespace tailrace {

struct RowHash {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const RowHash&) const = default;
};

enum class Endpoint : uint8_t { kSource, kTarget };

// Encodes one side's values as bytes that equal the other side's if and only if the values are
// semantically equal: 1.50 equals 1.5, and a date equals its midnight. Both schemas have the same
// column order.
class RowCanonicalizer {
 public:
  // `endpoint` is the side that `own` belongs to. The schemas must outlive this object.
  RowCanonicalizer(const TableSchema& own, const TableSchema& other, Endpoint endpoint);

  // Sets the row that the other methods operate on.
  void Read(Row row) {
    row_ = row;
    row.Unpack(cells_);
  }
  [[nodiscard]] std::span<const Cell> cells() const { return cells_; }

  // The results are valid until the next call.
  std::string_view CanonicalizeColumn(size_t column);
  std::string_view CanonicalizeKey();

  RowHash ComputeExactHash() { return ComputeHash(/*fast=*/false); }
  // Equal fast hashes imply equal rows, but equal rows may have different fast hashes.
  RowHash ComputeFastHash() { return ComputeHash(/*fast=*/true); }

 private:
  RowHash ComputeHash(bool fast);
  void AppendColumn(size_t column, bool fast, bool in_key = false);

  const TableSchema& own_;
  const TableSchema& other_;
  const Endpoint endpoint_;
  std::vector<bool> same_encoding_;  // By column: both sides use the same codec and type.
  bool all_same_encoding_ = true;
  Row row_;
  std::vector<Cell> cells_;
  std::string bytes_;
  std::string scratch_;
};

RowHash HashBytes(std::string_view bytes);

}  // namespace tailrace
