#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/change/batch.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// Encodes the cells that identify a row as bytes that are equal if and only if the cells are. All
// cells identify the row if the table has no key, or if a user-declared key contains NULL.
class KeyEncoder {
 public:
  explicit KeyEncoder(const TableSchema& schema);

  // The result is valid until the next call, unless it is passed to Retain().
  std::string_view Encode(std::span<const Cell> cells);

  // Returns a view of `key`, the latest result of Encode(), that is valid for as long as its cells
  // and `arena` are.
  std::string_view Retain(std::string_view key, Arena& arena) const {
    return borrowed_ ? key : arena.Copy(key);
  }

 private:
  const TableSchema& schema_;
  std::vector<size_t> all_columns_;
  std::string buffer_;
  std::string scratch_;
  bool borrowed_ = false;
};

// Unpacks one change at a time, ensuring that both of its row images contain the key.
class ChangeDecoder {
 public:
  explicit ChangeDecoder(const TableSchema& schema);

  void Read(const Change& change);

  // Invalid for an insert. For an update without an old image, returns the new image.
  [[nodiscard]] std::span<const Cell> before() const { return has_before_ ? before_ : after_; }
  // Invalid for a delete.
  [[nodiscard]] std::span<const Cell> after() const { return after_; }
  [[nodiscard]] std::string_view GetOldKey() { return old_key_encoder_.Encode(before()); }
  [[nodiscard]] std::string_view GetNewKey() { return new_key_encoder_.Encode(after()); }

  // Returns whether the change is an update that changes the key.
  [[nodiscard]] bool ChangesKey() {
    return has_before_ && has_after_ && GetOldKey() != GetNewKey();
  }
  // Returns whether the new row image has an absent value.
  [[nodiscard]] bool IsPartial() const;

 private:
  const TableSchema& schema_;
  KeyEncoder old_key_encoder_;
  KeyEncoder new_key_encoder_;
  std::vector<Cell> before_;
  std::vector<Cell> after_;
  bool has_before_ = false;
  bool has_after_ = false;
};

}  // namespace tailrace
