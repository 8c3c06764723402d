#include "connectors/mysql/binlog/table_map.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/mysql/binlog/wire.h"

namespace tailrace::mysql {
namespace {

constexpr uint8_t kNames = 4;
constexpr uint8_t kSetLabels = 5;
constexpr uint8_t kEnumLabels = 6;

// Returns the size of a packed decimal in bytes.
size_t GetDecimalSize(int precision, int scale) {
  // Four bytes for each nine digits, on either side of the point.
  const auto size = [](int count) { return (count / 9 * 4) + (((count % 9) + 1) / 2); };
  return size(precision - scale) + size(scale);
}

// kChar also represents ENUM and SET. The metadata's type byte holds the high bits of the size.
void ParseCharMetadata(ByteReader& metadata, BinlogColumn& column) {
  const auto type = metadata.Read<uint8_t>();
  column.size = metadata.Read<uint8_t>() | (((type & 0x30) ^ 0x30) << 4);
  column.type_code = static_cast<ColumnTypeCode>(type | 0x30);
  if (column.type_code != ColumnTypeCode::kChar && column.type_code != ColumnTypeCode::kEnum &&
      column.type_code != ColumnTypeCode::kSet)
    throw MakeCorruptBinlogError("a string column of an unknown type");
  if (column.type_code == ColumnTypeCode::kChar) column.length_size = column.size > 255 ? 2 : 1;
}

BinlogColumn ParseColumnMetadata(ColumnTypeCode type_code, ByteReader& metadata,
                                 const TableName& table) {
  using enum ColumnTypeCode;
  static const std::map<ColumnTypeCode, size_t> sizes = {
      {kTiny, 1}, {kShort, 2},     {kMedium, 3},  {kLong, 4},         {kLongLong, 8},
      {kYear, 1}, {kDate, 3},      {kOldTime, 3}, {kOldTimestamp, 4}, {kOldDatetime, 8},
      {kTime, 3}, {kTimestamp, 4}, {kDatetime, 5}};
  BinlogColumn column{.type_code = type_code};
  switch (type_code) {
    case kFloat:
    case kDouble:
      column.size = metadata.Read<uint8_t>();
      break;
    case kTime:
    case kTimestamp:
    case kDatetime:
      column.scale = metadata.Read<uint8_t>();
      column.size = sizes.at(type_code) + ((column.scale + 1) / 2);
      break;
    case kDecimal:
      column.precision = metadata.Read<uint8_t>();
      column.scale = metadata.Read<uint8_t>();
      column.size = GetDecimalSize(column.precision, column.scale);
      break;
    case kBit:
      column.size = metadata.Read<uint8_t>() > 0 ? 1 : 0;
      column.size += metadata.Read<uint8_t>();
      break;
    case kVarchar:
    case kCompressedVarchar:
      column.length_size = metadata.ReadLittleEndian(2) > 255 ? 2 : 1;
      break;
    case kBlob:
    case kCompressedBlob:
    case kGeometry:
    case kJson:
    case kVector:
      column.length_size = metadata.Read<uint8_t>();
      break;
    case kChar:
      ParseCharMetadata(metadata, column);
      break;
    default:
      if (!sizes.contains(type_code)) {
        ThrowIfAnyError(
            {{.message = fmt::format(
                  "the table has a column of type {}, which this release does not support",
                  static_cast<int>(type_code)),
              .location = {.table = table.ToString()},
              .hint = "upgrade tailrace, or exclude the table with --exclude",
              .code = ErrorCode::kUnsupportedType}});
      }
      column.size = sizes.at(type_code);
  }
  return column;
}

bool HasValidSize(const BinlogColumn& column) {
  using enum ColumnTypeCode;
  if (column.length_size != 0) return column.length_size <= 4;
  if (column.type_code == kDecimal) return column.precision > 0 && column.scale <= column.precision;
  if (column.type_code == kFloat) return column.size == 4;
  if (column.type_code == kDouble) return column.size == 8;
  return column.size >= 1 && column.size <= 8 && column.scale <= 6 &&
         (column.type_code != kSet || column.labels.size() <= 64);
}

void ReadLabels(ByteReader in, ColumnTypeCode type_code, std::vector<BinlogColumn>& columns) {
  for (BinlogColumn& column : columns) {
    for (uint64_t left = column.type_code == type_code ? ReadPackedInteger(in) : 0; left > 0;
         --left)
      column.labels.emplace_back(ReadPackedText(in));
  }
}

}  // namespace

TableMap::Header::Header(ByteReader& in) : id(in.ReadLittleEndian(6)) {
  in.ReadBytes(2);
  for (std::string* part : {&name.schema, &name.table}) {
    *part = in.ReadBytes(in.Read<uint8_t>());
    in.ReadBytes(1);
  }
}

TableMap::TableMap(ByteReader in) : header(in) {
  const std::string_view type_codes = ReadPackedText(in);
  ByteReader metadata(ReadPackedText(in));
  for (const char type_code : type_codes)
    columns.push_back(
        ParseColumnMetadata(static_cast<ColumnTypeCode>(type_code), metadata, header.name));
  in.ReadBytes((columns.size() + 7) / 8);
  while (!in.rest().empty()) {
    const auto kind = in.Read<uint8_t>();
    ByteReader values(ReadPackedText(in));
    if (kind == kSetLabels) ReadLabels(values, ColumnTypeCode::kSet, columns);
    if (kind == kEnumLabels) ReadLabels(values, ColumnTypeCode::kEnum, columns);
    if (kind != kNames) continue;
    for (BinlogColumn& column : columns) column.name = ReadPackedText(values);
  }
  if (!std::ranges::all_of(columns, HasValidSize))
    throw MakeCorruptBinlogError("a column of invalid size");
}

size_t TableMap::IndexOf(const std::string& column) const {
  const auto matches = [&](const std::string& name) {
    return absl::EqualsIgnoreCase(name, column);
  };
  return std::ranges::find_if(columns, matches, &BinlogColumn::name) - columns.begin();
}

}  // namespace tailrace::mysql
