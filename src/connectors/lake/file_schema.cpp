#include "connectors/lake/file_schema.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "columnar/physical_encoding.h"
#include "common/bytes.h"
#include "common/strings.h"

namespace tailrace::lake {
namespace {

StorageType ChooseStorageType(const Type& type, const ReplicationOptions& options) {
  const bool in_microseconds = type.scale <= 6;
  switch (type.kind) {
    case TypeKind::kBool:
      return StorageType::kBool;
    case TypeKind::kInteger:
      return type.size <= 32 ? StorageType::kInt32 : StorageType::kInt64;
    case TypeKind::kFloat:
      return type.size == 32 ? StorageType::kFloat : StorageType::kDouble;
    case TypeKind::kDecimal:
      return columnar::FitsDecimal128(type) ? StorageType::kDecimal : StorageType::kText;
    case TypeKind::kBytes:
      return StorageType::kBinary;
    case TypeKind::kDate:
      return StorageType::kDate;
    case TypeKind::kTimestamp:
      return in_microseconds ? StorageType::kTimestamp : StorageType::kText;
    case TypeKind::kTimestampTz:
      return in_microseconds ? StorageType::kTimestampTz : StorageType::kText;
    case TypeKind::kTime:
    case TypeKind::kInterval:
    case TypeKind::kUuid:
      return StorageType::kText;
    default:
      if (options.stores_text_as_bytes()) return StorageType::kBinary;
      return type.kind == TypeKind::kJson ? StorageType::kJson : StorageType::kText;
  }
}

// Returns true if `native` consists only of a type name, sizes and type qualifiers.
bool IsSafeTypeName(const std::string& native) {
  static constexpr std::array<std::string_view, 19> kQualifiers{
      "varying",  "precision", "with", "without", "time",   "zone", "year",
      "month",    "day",       "hour", "minute",  "second", "to",   "unsigned",
      "zerofill", "character", "set",  "collate", "binary"};
  if (native == R"("char")" || native == R"("char"[])") return true;
  std::string words;
  bool in_sizes = false;
  for (const char c : Lowercase(native)) {
    if (c == (in_sizes ? ')' : '(')) {
      in_sizes = !in_sizes;
    } else if (in_sizes) {
      if (!absl::ascii_isdigit(c) && c != ',' && c != ' ' && c != '-') return false;
    } else if (absl::ascii_isalnum(c) || c == '_' || c == ' ') {
      words += c;
    } else if (c != '[' && c != ']') {
      return false;
    }
  }
  bool is_name = true;
  for (const std::string& word : Split(words, ' ')) {
    if (!is_name && !std::ranges::contains(kQualifiers, word)) return false;
    is_name = word == "set" || word == "collate";
  }
  return !in_sizes;
}

// A target of the same engine puts the native type name into SQL, and lake metadata is untrusted.
Type SanitizeType(Type type) {
  if (type.element) type.element = std::make_shared<const Type>(SanitizeType(*type.element));
  if (IsSafeTypeName(type.native)) return type;
  type.engine.clear();
  type.portable = false;
  return type;
}

}  // namespace

bool Field::IsStorageCompatible(const Field& other) const {
  return storage_type == other.storage_type && type.kind == other.type.kind &&
         (storage_type != StorageType::kDecimal || type == other.type);
}

std::string Field::FormatStorageType() const {
  constexpr std::array kNames{
      "boolean",          "int32",  "int64", "float",  "double", "decimal", "date", "timestamp",
      "timestamp in UTC", "string", "json",  "binary", "list"};
  if (storage_type == StorageType::kDecimal)
    return fmt::format("decimal({},{})", type.size, type.scale);
  return kNames.at(static_cast<size_t>(storage_type));
}

size_t FileSchema::FindIndex(const std::string& column) const {
  return std::ranges::find(columns, column, &Field::name) - columns.begin();
}

const Field* FileSchema::Find(const std::string& column) const {
  const size_t index = FindIndex(column);
  return index < columns.size() ? &columns[index] : nullptr;
}

std::string FileSchema::GetOperationColumn() const {
  const auto is_operation = [](const Field& field) { return Lowercase(field.name) == "operation"; };
  return std::ranges::any_of(columns, is_operation) ? kFallbackOperationColumn : "operation";
}

const char* FileSchema::GetExtension() const {
  return format == FileFormat::kParquet ? ".parquet" : ".jsonl";
}

std::vector<Field> FileSchema::GetFileColumns(bool is_change_file) const {
  const Type number{.kind = TypeKind::kInteger, .size = 64};
  std::vector<Field> fields = columns;
  if (loaded_at)
    fields.push_back(
        {kLoadedAtColumn, StorageType::kTimestampTz, {.kind = TypeKind::kTimestampTz, .scale = 6}});
  fields.push_back({kSnapshotColumn, StorageType::kInt64, number});
  if (!is_change_file) return fields;
  fields.push_back({GetOperationColumn(), StorageType::kText});
  fields.push_back({kSequenceColumn, StorageType::kInt64, number});
  fields.push_back({kMissingColumn, StorageType::kNameList});
  return fields;
}

FileSchema ToFileSchema(const TableSchema& table) {
  FileSchema file_schema{.format = table.replication_options.json_lines ? FileFormat::kJsonLines
                                                                        : FileFormat::kParquet,
                         .key = table.GetColumnNames(table.key),
                         .is_key_unenforced = table.has_unenforced_key(),
                         .primary_key = table.GetColumnNames(table.primary_key),
                         .primary_key_deferrable = table.primary_key_deferrable,
                         .loaded_at = table.replication_options.loaded_at};
  for (const Column& column : table.columns) {
    Type type = column.type;
    if (type.modifier == kLenient) type.modifier.clear();
    file_schema.columns.push_back({column.name, ChooseStorageType(type, table.replication_options),
                                   type, column.nullable, column.identity});
  }
  return file_schema;
}

TableSchema ToTableSchema(const FileSchema& file_schema) {
  TableSchema table{
      .primary_key_deferrable = file_schema.primary_key_deferrable,
      .unenforced_key_reason =
          file_schema.is_key_unenforced ? "the lake's key, which its source did not enforce" : ""};
  for (const Field& field : file_schema.columns) {
    // Within a snapshot, a name is never reused for another column.
    table.columns.push_back({.id = static_cast<int>(StableHash(field.name) >> 33),
                             .name = field.name,
                             .type = SanitizeType(field.type),
                             .nullable = field.nullable,
                             .identity = field.identity});
    if (field.storage_type == StorageType::kBinary && field.type.kind != TypeKind::kBytes)
      table.replication_options.allows_invalid_utf8 = true;
  }
  for (const std::string& name : file_schema.key) table.key.push_back(file_schema.FindIndex(name));
  for (const std::string& name : file_schema.primary_key)
    table.primary_key.push_back(file_schema.FindIndex(name));
  return table;
}

}  // namespace tailrace::lake
