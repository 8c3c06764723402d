#include "odbc/types.h"

#include <algorithm>

#include "sql/spi/ansi_sql.h"

namespace tailrace::odbc {
namespace {

constexpr size_t kLocatorBytes = 64;

// Returns the maximum text length of a value of `type`, or 0 if it is unbounded.
size_t GetMaxTextLength(const Type& type) {
  switch (type.kind) {
    case TypeKind::kText:
    case TypeKind::kBytes:
      return type.size;
    case TypeKind::kDecimal:
      return type.size == 0 ? 0 : type.size + std::abs(type.scale) + 3;
    case TypeKind::kUuid:
    case TypeKind::kTime:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return 40;
    case TypeKind::kInterval:
      return 80;
    default:
      return 0;
  }
}

bool IsString(const Type& type) {
  return type.kind == TypeKind::kText || type.kind == TypeKind::kBytes;
}

bool IsInKey(const TableSchema& table, size_t column) {
  return std::ranges::count(table.key, column) + std::ranges::count(table.primary_key, column) > 0;
}

}  // namespace

const ColumnType& TypeMap::GetColumnType(const std::string& native) const {
  const auto [entry, is_new] = cache_.try_emplace(native);
  if (!is_new) return entry->second;
  // The one-character marker columns of a staging table have no native type.
  ColumnType& parsed = entry->second = native.empty() ? ColumnType{} : Parse(native);
  parsed.type.engine = engine_;
  parsed.type.native = native;
  if (parsed.type.kind == TypeKind::kOther) parsed.type.modifier = native;
  return parsed;
}

std::string TypeMap::MapType(const Type& type, bool in_key) const {
  if (type.engine == engine_ && type.portable) return type.native;
  const Type normalized = sql::NormalizeScale(type);
  bool fits = type.scale <= limits_.fractional_second_digits;
  if (type.kind == TypeKind::kDecimal)
    fits = type.size > 0 && normalized.size <= limits_.decimal_digits;
  if (std::string scalar_type = fits && !IsString(type) ? MapScalarType(normalized, in_key) : "";
      !scalar_type.empty())
    return scalar_type;
  return GetStringType(type, GetMaxTextLength(type));
}

std::string TypeMap::MapColumnType(const TableSchema& table, const Column& column) const {
  const size_t index = table.GetColumnIndex(column.name);
  std::string standalone_type = MapType(column.type, IsInKey(table, index));
  if (index == table.columns.size() || !IsString(GetColumnType(standalone_type).type))
    return standalone_type;
  // Raw text is stored as bytes.
  TableSchema as_stored{
      .columns = table.columns, .key = table.key, .primary_key = table.primary_key};
  as_stored.columns[index].type = column.type;
  return MapTableTypes(as_stored)[index];
}

std::vector<std::string> TypeMap::MapTableTypes(const TableSchema& table) const {
  std::vector<std::string> types;
  std::vector<bool> in_key;
  size_t strings_in_key = 0;
  for (size_t index = 0; index < table.columns.size(); ++index) {
    in_key.push_back(IsInKey(table, index));
    types.push_back(MapType(table.columns[index].type, in_key.back()));
    if (in_key.back() && IsString(GetColumnType(types.back()).type)) ++strings_in_key;
  }
  std::vector<size_t> large_indexes;
  size_t key_bytes = 0;
  for (size_t index = 0; index < types.size(); ++index) {
    const Type& source = table.columns[index].type;
    const ColumnType& mapped = GetColumnType(types[index]);
    if (!in_key[index]) {
      if (mapped.large) large_indexes.push_back(index);
      continue;
    }
    const size_t max_key_length = limits_.key_characters / std::max<size_t>(strings_in_key, 1);
    if (mapped.large || (source.engine != engine_ && IsString(mapped.type) &&
                         GetMaxTextLength(source) > max_key_length))
      types[index] = GetStringType(mapped.type, max_key_length);
    key_bytes += GetColumnType(types[index]).row_bytes;
  }
  // Large objects beyond the column limit share half of the row, at four bytes per character.
  for (size_t index = limits_.large_columns; index < large_indexes.size(); ++index) {
    const size_t length = limits_.row_bytes / 8 / (large_indexes.size() - limits_.large_columns);
    std::string& type = types[large_indexes[index]];
    type = GetStringType(GetColumnType(type).type, std::max<size_t>(length, 1));
  }
  // Reserves space for tailrace's metadata columns and for the columns that staging adds.
  FitToRowLimit(types, in_key, key_bytes + (2 * types.size()) + 128);
  return types;
}

void TypeMap::FitToRowLimit(std::vector<std::string>& types, const std::vector<bool>& in_key,
                            size_t reserved_bytes) const {
  size_t width = reserved_bytes;
  size_t large_count = 0;
  std::vector<size_t> widest;
  for (size_t index = 0; index < types.size(); ++index) {
    const ColumnType& type = GetColumnType(types[index]);
    width += type.row_bytes;
    large_count += type.large ? 1 : 0;
    if (!in_key[index] && IsString(type.type) && type.row_bytes > kLocatorBytes)
      widest.push_back(index);
  }
  if (width <= limits_.row_bytes) return;
  std::ranges::stable_sort(widest, std::greater(),
                           [&](size_t index) { return GetColumnType(types[index]).row_bytes; });
  for (const size_t index : widest) {
    if (width <= limits_.row_bytes || large_count++ >= limits_.large_columns) break;
    width -= GetColumnType(types[index]).row_bytes - kLocatorBytes;
    types[index] = GetStringType(GetColumnType(types[index]).type, 0);
  }
}

ColumnType TypeMap::MakeScalar(TypeKind kind, int size, int scale) {
  return {.type = {.kind = kind, .size = size, .scale = scale, .portable = true},
          .row_bytes = kind == TypeKind::kDecimal ? (size / 2U) + 2 : 14};
}

ColumnType TypeMap::MakeText(int characters, std::string charset, size_t bytes) {
  return {.type = {.kind = TypeKind::kText, .size = characters, .portable = true},
          .row_bytes = bytes + 3,
          .charset = std::move(charset),
          .max_bytes = bytes};
}

ColumnType TypeMap::MakeBytes(size_t bytes) {
  return {.type = {.kind = TypeKind::kBytes, .size = static_cast<int>(bytes), .portable = true},
          .row_bytes = bytes + 3,
          .max_bytes = bytes};
}

ColumnType TypeMap::AsLargeObject(ColumnType type) {
  type.type.size = 0;
  type.row_bytes = kLocatorBytes;
  type.large = true;
  if (type.max_bytes == 0) type.max_bytes = SIZE_MAX;
  return type;
}

ColumnType TypeMap::AsFixedLength(ColumnType type) {
  type.fixed = true;
  if (type.type.kind == TypeKind::kText) type.type.modifier = kPadded;
  return type;
}

ColumnType TypeMap::MakeUnreadable() {
  return {.type = {.kind = TypeKind::kOther}, .readable = false};
}

}  // namespace tailrace::odbc
