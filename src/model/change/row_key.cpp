#include "model/change/row_key.h"

#include <algorithm>
#include <numeric>

#include "common/error.h"

namespace tailrace {

KeyEncoder::KeyEncoder(const TableSchema& schema)
    : schema_(schema), all_columns_(schema.columns.size()) {
  std::ranges::iota(all_columns_, 0);
}

std::string_view KeyEncoder::Encode(std::span<const Cell> cells) {
  const std::vector<size_t>& key = schema_.key;
  if (key.size() == 1 && !schema_.columns[key[0]].nullable && cells[key[0]].has_bytes()) {
    const std::string_view bytes = cells[key[0]].bytes();
    const std::string_view encoded = schema_.columns[key[0]].codec->NormalizeKey(bytes, scratch_);
    borrowed_ = encoded.data() == bytes.data();
    return encoded;
  }
  const bool keyed = !key.empty() &&
                     std::ranges::none_of(key, [&](size_t column) { return cells[column].null(); });
  buffer_.clear();
  for (const size_t index : keyed ? key : all_columns_) {
    const Cell& cell = cells[index];
    if (cell.absent() && (keyed || key.empty())) {
      throw Error(
          ErrorKind::kTable,
          {.message = "the change log is missing a value that identifies the row",
           .location = {.table = schema_.name.ToString(), .column = schema_.columns[index].name},
           .code = ErrorCode::kNoRowIdentifier});
    }
    const std::string_view part =
        cell.has_bytes() ? schema_.columns[index].codec->NormalizeKey(cell.bytes(), scratch_) : "";
    AppendBigEndian(buffer_, cell.has_bytes() ? static_cast<int32_t>(part.size()) : cell.size);
    buffer_ += part;
  }
  borrowed_ = false;
  return buffer_;
}

ChangeDecoder::ChangeDecoder(const TableSchema& schema)
    : schema_(schema),
      old_key_encoder_(schema),
      new_key_encoder_(schema),
      before_(schema.columns.size()),
      after_(schema.columns.size()) {}

void ChangeDecoder::Read(const Change& change) {
  has_before_ = static_cast<bool>(change.before);
  has_after_ = static_cast<bool>(change.after);
  if (change.operation == Operation::kUpdate && !has_before_ && schema_.key.empty()) {
    throw Error(ErrorKind::kTable,
                {.message = "the change log is missing the old values of an updated row",
                 .location = {.table = schema_.name.ToString()},
                 .code = ErrorCode::kNoRowIdentifier});
  }
  if (has_before_) change.before.Unpack(before_);
  if (has_after_) change.after.Unpack(after_);
  if (!has_before_ || !has_after_) return;
  for (const size_t column : schema_.key) {
    if (after_[column].absent()) after_[column] = before_[column];
  }
}

bool ChangeDecoder::IsPartial() const {
  return has_after_ && std::ranges::any_of(after_, &Cell::absent);
}

}  // namespace tailrace
