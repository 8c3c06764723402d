#pragma once

#include <string>

#include "connectors/mysql/types.h"
#include "sql/spi/bulk_load.h"

namespace tailrace::mysql {

// Formats one column's values for the target, and rejects values that the server would silently
// alter.
class Encoder {
 public:
  // For `misreads_json`, see kMisreadsNumbers.
  Encoder(const sql::LoadColumn& column, bool misreads_json, bool is_mariadb);

  // Returns the LOAD DATA SET expression for a field read into `variable`, or an empty string if
  // the field needs no conversion.
  [[nodiscard]] std::string FormatAssignment(const std::string& variable) const;

  void AppendField(std::string& out, Cell cell);
  void AppendLiteral(std::string& out, Cell cell);

  // Whether `cell` is the ENUM error value (index 0), which stands for an invalid label. The server
  // stores it only outside strict mode, and with a warning.
  [[nodiscard]] bool IsEnumErrorValue(Cell cell) const {
    return cell.size == 0 && empty_is_error_value_;
  }

 private:
  // The result is valid until the next call.
  std::string_view EncodeCell(Cell cell);
  std::string_view FormatValue(const Value& value);
  [[nodiscard]] bool IsStoredExactly(const Value& value, std::string_view text) const;
  [[nodiscard]] bool HasValidLabels(std::string_view text) const;

  const sql::LoadColumn& column_;
  const ParsedColumnType native_;
  const bool same_type_;
  const bool passes_bytes_;  // The source's bytes need no conversion.
  const bool empty_is_error_value_;
  const bool misreads_json_;
  const bool is_mariadb_;
  sql::ConversionBuffers scratch_;
  std::string text_;
};

}  // namespace tailrace::mysql
