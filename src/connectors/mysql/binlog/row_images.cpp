#include "connectors/mysql/binlog/row_images.h"

#include <algorithm>

#include "connectors/mysql/binlog/wire.h"

namespace tailrace::mysql {
namespace {

constexpr uint64_t kNoForeignKeyChecks = 0x2;
constexpr uint64_t kLogsCascades = 0x10;  // From MySQL 9.6.

bool IsBitSet(std::string_view bits, size_t index) {
  return ((bits[index / 8] >> (index % 8)) & 1) != 0;
}

}  // namespace

RowImages::RowImages(const Event& event, const TableMap& map)
    : before(map.columns.size(), Cell::Absent()),
      after(before),
      is_json_diff(before.size()),
      map_(map),
      partial_(event.type == EventType::kPartialUpdateRows),
      in_(event.body()) {
  using enum EventType;
  const EventType type = event.type;
  if (type == kOldWriteRows || type == kWriteRows || type == kCompressedWriteRows)
    operation = Operation::kInsert;
  if (type == kOldDeleteRows || type == kDeleteRows || type == kCompressedDeleteRows)
    operation = Operation::kDelete;
  in_.ReadBytes(6);
  cascades = (in_.ReadLittleEndian(2) & (kNoForeignKeyChecks | kLogsCascades)) == 0;
  if (type >= kWriteRows && type <= kPartialUpdateRows) in_.ReadBytes(in_.ReadLittleEndian(2) - 2);
  if (ReadPackedInteger(in_) != map.columns.size())
    throw MakeCorruptBinlogError("a rows event whose column count differs from its table map");
  if (operation != Operation::kInsert) before_columns_ = ReadColumnBitmap();
  if (operation != Operation::kDelete) after_columns_ = ReadColumnBitmap();
  if (type >= kCompressedWriteRows) in_ = ByteReader(inflated_ = Inflate(in_.rest()));
}

bool RowImages::Next() {
  if (in_.rest().empty()) return false;
  if (before_columns_.empty() && after_columns_.empty())
    throw MakeCorruptBinlogError("rows without columns");
  ReadImage(before_columns_, before);
  if (partial_) ReadJsonDiffBitmap();
  ReadImage(after_columns_, after);
  return true;
}

std::vector<size_t> RowImages::ReadColumnBitmap() {
  const std::string_view bits = in_.ReadBytes((map_.columns.size() + 7) / 8);
  std::vector<size_t> present;
  present.reserve(map_.columns.size());
  for (size_t column = 0; column < map_.columns.size(); ++column) {
    if (IsBitSet(bits, column)) present.push_back(column);
  }
  return present;
}

void RowImages::ReadImage(const std::vector<size_t>& present, std::vector<Cell>& cells) {
  const std::string_view nulls = in_.ReadBytes((present.size() + 7) / 8);
  for (size_t index = 0; index < present.size(); ++index) {
    const size_t column = present[index];
    cells[column] =
        IsBitSet(nulls, index) ? Cell() : Cell::FromBytes(map_.columns[column].ReadValue(in_));
  }
}

// The bitmap has a bit for every JSON column, including those that the image omits.
void RowImages::ReadJsonDiffBitmap() {
  const size_t count =
      (ReadPackedInteger(in_) & 1) != 0
          ? std::ranges::count(map_.columns, ColumnTypeCode::kJson, &BinlogColumn::type_code)
          : 0;
  const std::string_view bits = in_.ReadBytes((count + 7) / 8);
  for (size_t column = 0, bit = 0; column < map_.columns.size(); ++column)
    is_json_diff[column] = count > 0 && map_.columns[column].type_code == ColumnTypeCode::kJson &&
                           IsBitSet(bits, bit++);
}

}  // namespace tailrace::mysql
