#include "model/change/row_image.h"

#include <algorithm>

#include "model/change/row_key.h"

namespace tailrace {

std::string FormatCellAsText(const Column& column, Cell cell) {
  if (column.codec == &GetTextCodec()) return std::string(cell.bytes());
  std::string text;
  std::string scratch;
  AppendText(text, column.codec->Decode(cell.bytes(), column.type, scratch), column.type.kind);
  return text;
}

TextRowImage MakeTextImage(const TableSchema& schema, Row row) {
  TextRowImage image;
  if (!row) return image;
  std::vector<Cell> cells(schema.columns.size());
  row.Unpack(cells);
  for (size_t index = 0; index < cells.size(); ++index) {
    const Column& column = schema.columns[index];
    if (cells[index].absent()) continue;
    image.emplace_back(column.name, cells[index].null()
                                        ? std::nullopt
                                        : std::optional(FormatCellAsText(column, cells[index])));
  }
  return image;
}

Row PackTextImage(const TableSchema& schema, const TextRowImage& image, Arena& arena) {
  std::vector<Cell> cells(schema.columns.size(), Cell::Absent());
  auto next = image.begin();
  for (size_t index = 0; index < cells.size(); ++index) {
    const std::string& name = schema.columns[index].name;
    const bool in_order = next != image.end() && next->first == name;
    const auto found =
        in_order ? next++ : std::ranges::find(image, name, &TextRowImage::value_type::first);
    if (found == image.end()) continue;
    const std::optional<std::string>& value = found->second;
    cells[index] = value ? Cell::FromBytes(*value) : Cell();
  }
  return Row::Pack(cells, arena);
}

SchemaPtr MakeTextSchema(const TableSchema& schema) {
  auto text = std::make_shared<TableSchema>(schema);
  for (Column& column : text->columns) column.codec = &GetTextCodec();
  return text;
}

std::string FormatRowKey(const TableSchema& schema, const Change& change) {
  ChangeDecoder cells(schema);
  cells.Read(change);
  return FormatRowKey(schema, change.after ? cells.after() : cells.before());
}

}  // namespace tailrace
