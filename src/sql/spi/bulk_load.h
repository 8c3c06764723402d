#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/map_to_vector.h"
#include "model/change/row.h"
#include "model/schema/table_schema.h"
#include "model/spi/target.h"

namespace tailrace::sql {

struct ConversionBuffers {
  std::string decoded;
  std::string converted;
};

// How to write text that may not be valid UTF-8.
enum class InvalidUtf8Policy : uint8_t { kAccept, kReject, kStoreAsBytes };

struct LoadColumn {
  std::string name;
  const Column* source;
  Type type;  // The target column's type.
  InvalidUtf8Policy invalid_utf8 = InvalidUtf8Policy::kAccept;
  const KeyRemapper* key_remapper = nullptr;
  bool in_key = false;
  TypeCompatibility compatibility =
      invalid_utf8 == InvalidUtf8Policy::kAccept && key_remapper == nullptr
          ? GetTypeCompatibility(source->type, type)
          : TypeCompatibility::kConvertible;

  // Decodes `cell` and converts it to the target type. Throws a row Error if it does not fit.
  Value ConvertCell(Cell cell, ConversionBuffers& buffers) const;
  // Whether the target would store the cell as NULL.
  [[nodiscard]] bool IsStoredAsNull(Cell cell) const;
};

// Rows for a connector's bulk loader.
struct BulkLoadRequest {
  std::string table;  // Quoted.
  std::vector<LoadColumn> columns;
  size_t rows = 0;
  bool into_new_table = false;  // The open transaction created the table.
  bool sets_identity = false;   // One of the columns is GENERATED ALWAYS.
  // If set, each row replaces any row with its key, and this callback receives the counts.
  std::function<void(size_t rows, size_t replaced)> on_replaced;
  // Fills `cells` with one cell per column; none is absent.
  std::function<void(size_t row, std::span<Cell> cells)> read_row;
  // Formats a row's key for messages.
  std::function<std::string(size_t row)> format_key;

  // Calls `visit(column, cell)` for each cell of `row`. Adds the key and column to any Error
  // thrown.
  template <typename Take>
  void VisitRow(size_t row, std::span<Cell> cells, const Take& visit) const {
    read_row(row, cells);
    size_t column = 0;
    try {
      for (; column < cells.size(); ++column) visit(column, cells[column]);
    } catch (const Error& error) {
      throw error.WithLocation({.key = format_key(row), .column = columns[column].source->name});
    }
  }

  [[nodiscard]] std::vector<std::string> GetColumnNames() const {
    return MapToVector(columns, &LoadColumn::name);
  }
};

}  // namespace tailrace::sql
