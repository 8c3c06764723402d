#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "odbc/cursor.h"
#include "odbc/parameters.h"
#include "odbc/types.h"
#include "sql/spi/bulk_load.h"

// Conversion between cells and ODBC buffers.
namespace tailrace::odbc {

class Encoder {
 public:
  // If `replacement_count` is non-null, control characters in a non-key column are replaced by
  // spaces and counted there. The arguments must outlive this object.
  Encoder(const sql::LoadColumn& column, const TypeMap& types, int64_t* replacement_count);

  [[nodiscard]] const ColumnType& type() const { return *type_; }
  [[nodiscard]] ParameterDescriptor descriptor() const;

  // Throws a row Error for a value that the server would reject or alter.
  void Append(Cell cell, ParameterRow& row);

 private:
  [[nodiscard]] bool CanRepresent(const Value& value);
  [[nodiscard]] bool CanRepresentText(std::string_view text);
  [[nodiscard]] bool CanRepresentDecimal(std::string_view digits) const;
  void AppendValue(const Value& value, std::string& out);
  void AppendAscii(const Value& value, std::string& out) const;
  void AppendWithOffset(Timestamp timestamp, std::string_view offset, std::string& out) const;

  const sql::LoadColumn* column_;
  const TypeMap* types_;
  const ColumnType* type_;
  BufferType buffer_type_;
  int64_t* replacement_count_;
  bool keeps_offset_;  // The source's cells may have a time zone offset, and the column stores one.
  sql::ConversionBuffers scratch_;
  std::string text_;
};

// Returns the codec for the cells that ReadCell() produces.
const Codec& GetCellCodec();

// Appends a value that was selected with TypeMap::BuildTextExpression(). Returns false for NULL.
bool ReadCell(Cursor& cursor, size_t column, const Type& type, const TypeMap& types,
              std::string& out);

// Returns a server's `text` for a number without padding or an exponent, and with a digit before
// the point.
std::string NormalizeNumber(std::string_view text);

}  // namespace tailrace::odbc
