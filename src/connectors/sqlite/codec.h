#pragma once

#include <optional>
#include <string>

#include "connectors/sqlite/database.h"
#include "model/schema/table_schema.h"

// A SQLite cell is one character for the storage class, followed by the value.
namespace tailrace::sqlite {

// Returns false for NULL, which has no cell.
bool AppendCell(std::string& out, sqlite3_stmt* row, int column);

// Returns the value in its storage class: an integer, a double, Text or Bytes.
Value DecodeStoredValue(std::string_view cell);

// Converts `stored` to `type`, or returns nullopt if the conversion is not exact. Text and bytes
// accept any value.
std::optional<Value> AsType(const Value& stored, const Type& type, std::string& scratch);

const Codec& GetStorageClassCodec();

}  // namespace tailrace::sqlite
