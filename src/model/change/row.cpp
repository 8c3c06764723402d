#include "model/change/row.h"

#include <algorithm>
#include <ranges>

#include "common/strings.h"

namespace tailrace {

Row Row::Pack(std::span<const Cell> cells, Arena& arena) {
  return PackInto(arena.Allocate(GetPackedSize(cells)), cells);
}

size_t Row::GetPackedSize(std::span<const Cell> cells) {
  size_t size = cells.size() * sizeof(int32_t);
  for (const Cell& cell : cells) size += std::max(cell.size, 0);
  return size;
}

Row Row::PackInto(char* out, std::span<const Cell> cells) {
  const Row row(out);
  for (const Cell& cell : cells) {
    StoreBigEndian(out, cell.size);
    out = std::copy_n(cell.data, std::max(cell.size, 0), out + sizeof(int32_t));
  }
  return row;
}

std::string FormatRowKey(const TableSchema& schema, std::span<const Cell> cells) {
  std::vector<size_t> column_indexes = schema.key.empty() ? schema.primary_key : schema.key;
  if (column_indexes.empty())
    column_indexes.assign_range(std::views::iota(0UZ, std::min(schema.columns.size(), 4UZ)));
  std::vector<std::string> parts;
  for (const size_t index : column_indexes) {
    const Column& column = schema.columns[index];
    std::string text;
    std::string scratch;
    if (cells[index].has_bytes()) {
      const Value value = column.codec->Decode(cells[index].bytes(), column.type, scratch);
      AppendText(text, value, column.type.kind);
    } else {
      text = "NULL";
    }
    parts.push_back(column.name + "=" + std::string(TruncateUtf8(text, 80)));
  }
  return Join(parts, " ");
}

}  // namespace tailrace
