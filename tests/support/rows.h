#pragma once

#include <cstdint>
#include <iosfwd>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/change/batch.h"
#include "model/schema/table_schema.h"

// Tests write a row as one line, "7|text|NULL|?", in which ? is an absent cell.
namespace tailrace::test {

inline constexpr const char* kNull = "NULL";
inline constexpr const char* kAbsent = "?";

using Rows = std::multiset<std::string>;

// A Change that owns its rows. An empty line is no image.
struct Event {
  Operation operation;
  uint32_t table = 0;
  std::string before;
  std::string after;

  bool operator==(const Event&) const = default;
};

using Events = std::vector<Event>;

std::ostream& operator<<(std::ostream& out, const Event& event);

Event Insert(std::string row);
Event Update(std::string after);
Event Update(std::string before, std::string after);
Event Delete(std::string before);
Event Truncate();

void AppendEvent(Batch& batch, const Event& event);
Batch MakeBatch(std::span<const Event> events);

std::string FormatLine(std::span<const Cell> cells);
std::string FormatLine(const TableSchema& schema, Row row);
Event MakeEvent(const TableSchema& schema, const Change& change);

// Returns the key values of `line`, or the entire line if `schema` has no key.
std::string GetRowKey(const TableSchema& schema, const std::string& line);
// Returns `line` with its absent cells filled from `old`.
std::string FillAbsentCells(const std::string& line, const std::string& old);
// Removes one row that `image` identifies, and returns it. Throws if there is none.
std::string ExtractRow(const TableSchema& schema, Rows& rows, const std::string& image);

Type MakeIntegerType(int bits = 32);
Type MakeDecimalType(int precision, int scale);
Type MakeArrayType(const Type& element, int depth = 0);

// public.NAME, in GetTextCodec. The key's columns are NOT NULL and the primary key.
SchemaPtr MakeTable(const std::string& name, std::vector<Column> columns,
                    const std::vector<size_t>& key);
// (id integer PRIMARY KEY, a text, b text)
SchemaPtr MakeKeyedTable(const std::string& name = "items");
// (n integer, a text)
SchemaPtr MakeKeylessTable(const std::string& name = "bag");

}  // namespace tailrace::test
