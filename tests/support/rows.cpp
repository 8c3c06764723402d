#include "support/rows.h"

#include <algorithm>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <utility>

#include "common/strings.h"

namespace tailrace::test {
namespace {

Row PackLine(const std::string& line, Arena& arena) {
  if (line.empty()) return {};
  const std::vector<std::string> values = Split(line, '|');
  std::vector<Cell> cells(values.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    if (values[i] != kNull)
      cells[i] = values[i] == kAbsent ? Cell::Absent() : Cell::FromBytes(values[i]);
  }
  return Row::Pack(cells, arena);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Event& event) {
  return out << "IUDT"[static_cast<int>(event.operation)] << event.table << " (" << event.before
             << ") -> (" << event.after << ")";
}

Event Insert(std::string row) { return {.operation = Operation::kInsert, .after = std::move(row)}; }

Event Update(std::string after) { return Update("", std::move(after)); }

Event Update(std::string before, std::string after) {
  return {.operation = Operation::kUpdate, .before = std::move(before), .after = std::move(after)};
}

Event Delete(std::string before) {
  return {.operation = Operation::kDelete, .before = std::move(before)};
}

Event Truncate() { return {.operation = Operation::kTruncate}; }

void AppendEvent(Batch& batch, const Event& event) {
  batch.changes.push_back({.operation = event.operation,
                           .table = event.table,
                           .before = PackLine(event.before, batch.arena),
                           .after = PackLine(event.after, batch.arena)});
}

Batch MakeBatch(std::span<const Event> events) {
  Batch batch;
  for (const Event& event : events) AppendEvent(batch, event);
  return batch;
}

std::string FormatLine(std::span<const Cell> cells) {
  std::vector<std::string> values;
  for (const Cell& cell : cells) {
    const char* placeholder = cell.null() ? kNull : kAbsent;
    values.emplace_back(cell.has_bytes() ? cell.bytes() : placeholder);
  }
  return Join(values, "|");
}

std::string FormatLine(const TableSchema& schema, Row row) {
  if (!row) return "";
  std::vector<Cell> cells(schema.columns.size());
  row.Unpack(cells);
  return FormatLine(cells);
}

Event MakeEvent(const TableSchema& schema, const Change& change) {
  return {.operation = change.operation,
          .table = change.table,
          .before = FormatLine(schema, change.before),
          .after = FormatLine(schema, change.after)};
}

std::string GetRowKey(const TableSchema& schema, const std::string& line) {
  if (schema.key.empty()) return line;
  const std::vector<std::string> values = Split(line, '|');
  std::string key;
  for (const size_t column : schema.key) key += values[column] + "|";
  return key;
}

std::string FillAbsentCells(const std::string& line, const std::string& old) {
  std::vector<std::string> values = Split(line, '|');
  const std::vector<std::string> old_values = Split(old, '|');
  for (size_t i = 0; i < old_values.size(); ++i) {
    if (values[i] == kAbsent) values[i] = old_values[i];
  }
  return Join(values, "|");
}

std::string ExtractRow(const TableSchema& schema, Rows& rows, const std::string& image) {
  const auto found = std::ranges::find(rows, GetRowKey(schema, image), [&](const std::string& row) {
    return GetRowKey(schema, row);
  });
  if (found == rows.end()) throw std::logic_error(schema.name.ToString() + " has no row " + image);
  return rows.extract(found).value();
}

Type MakeIntegerType(int bits) { return {.kind = TypeKind::kInteger, .size = bits}; }

Type MakeDecimalType(int precision, int scale) {
  return {.kind = TypeKind::kDecimal, .size = precision, .scale = scale};
}

Type MakeArrayType(const Type& element, int depth) {
  return {
      .kind = TypeKind::kArray, .size = depth, .element = std::make_shared<const Type>(element)};
}

SchemaPtr MakeTable(const std::string& name, std::vector<Column> columns,
                    const std::vector<size_t>& key) {
  int id = 0;
  for (Column& column : columns) column.id = ++id;
  for (const size_t index : key) columns[index].nullable = false;
  return std::make_shared<const TableSchema>(TableSchema{.id = name,
                                                         .name = {"public", name},
                                                         .columns = std::move(columns),
                                                         .key = key,
                                                         .primary_key = key});
}

SchemaPtr MakeKeyedTable(const std::string& name) {
  return MakeTable(name, {{.name = "id", .type = MakeIntegerType()}, {.name = "a"}, {.name = "b"}},
                   {0});
}

SchemaPtr MakeKeylessTable(const std::string& name) {
  return MakeTable(name, {{.name = "n", .type = MakeIntegerType()}, {.name = "a"}}, {});
}

}  // namespace tailrace::test
