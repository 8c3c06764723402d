#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// The binlog's column type codes.
enum class ColumnTypeCode : uint8_t {
  kTiny = 1,
  kShort = 2,
  kLong = 3,
  kFloat = 4,
  kDouble = 5,
  kOldTimestamp = 7,
  kLongLong = 8,
  kMedium = 9,
  kDate = 10,
  kOldTime = 11,
  kOldDatetime = 12,
  kYear = 13,
  kVarchar = 15,
  kBit = 16,
  kTimestamp = 17,
  kDatetime = 18,
  kTime = 19,
  kCompressedBlob = 140,
  kCompressedVarchar = 141,
  kVector = 242,
  kJson = 245,
  kDecimal = 246,
  kEnum = 247,
  kSet = 248,
  kBlob = 252,
  kChar = 254,
  kGeometry = 255,
};

struct BinlogColumn {
  // Reads one value, and returns it without its length prefix.
  std::string_view ReadValue(ByteReader& in) const {
    return in.ReadBytes(length_size != 0 ? in.ReadLittleEndian(length_size) : size);
  }

  ColumnTypeCode type_code = ColumnTypeCode::kTiny;
  size_t length_size = 0;  // Bytes in each value's length prefix, or 0 if there is none.
  size_t size = 0;         // Bytes in each value; for kChar, the maximum.
  int precision = 0;
  int scale = 0;
  std::string name;                 // Empty unless binlog_row_metadata is FULL.
  std::vector<std::string> labels;  // In the column's character set.
};

// A table map event, which describes the row events that follow it.
struct TableMap {
  struct Header {
    explicit Header(ByteReader& in);

    uint64_t id;
    TableName name;
  };

  explicit TableMap(ByteReader in);

  // Returns columns.size() if there is no such column.
  [[nodiscard]] size_t IndexOf(const std::string& column) const;

  Header header;
  std::vector<BinlogColumn> columns;
};

}  // namespace tailrace::mysql
