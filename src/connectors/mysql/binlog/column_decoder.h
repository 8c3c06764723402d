#pragma once

#include <string>

#include "connectors/mysql/binlog/table_map.h"
#include "model/change/row.h"

namespace tailrace::mysql {

// Converts one column's binlog values to the cells that a SELECT would return.
class ColumnDecoder {
 public:
  // Whether the binlog type of `logged` matches the type of `column`.
  static bool IsCompatible(const BinlogColumn& logged, const Column& column);

  // The labels of `logged` must be in UTF-8.
  ColumnDecoder(BinlogColumn logged, const Column& column);

  // The results are valid until the next call.
  Cell Decode(Cell value);
  Cell DecodePartialJson(std::string_view old_document, std::string_view diffs);

 private:
  void AppendInteger(std::string_view bytes);
  void AppendLabels(std::string_view bytes);
  void AppendTemporal(std::string_view bytes);
  std::string_view DecodeString(std::string_view bytes);

  BinlogColumn logged_;
  TypeKind kind_;
  bool is_unsigned_;
  bool zero_is_null_;
  std::string text_;
};

}  // namespace tailrace::mysql
