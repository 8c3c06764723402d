#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/schema/table_schema.h"

namespace tailrace::lake {

inline constexpr const char* kFallbackOperationColumn = "_tailrace_operation";
inline constexpr const char* kSequenceColumn = "_tailrace_seq";
inline constexpr const char* kSnapshotColumn = "_tailrace_snapshot";
inline constexpr const char* kMissingColumn = "_tailrace_missing";
inline constexpr const char* kLoadedAtColumn = "_tailrace_loaded_at";

enum class FileFormat : uint8_t { kParquet, kJsonLines };

// A column's type in a data file. Types that Spark cannot read natively are stored as text.
enum class StorageType : uint8_t {
  kBool,
  kInt32,
  kInt64,
  kFloat,
  kDouble,
  kDecimal,
  kDate,
  kTimestamp,
  kTimestampTz,
  kText,
  kJson,
  kBinary,
  kNameList,  // The value is Text of NUL-terminated names.
};

struct Field {
  std::string name;
  StorageType storage_type = StorageType::kText;
  Type type;
  bool nullable = true;
  IdentityGeneration identity = IdentityGeneration::kNone;

  bool operator==(const Field&) const = default;
  // Returns true if files written with this field can be read with `other`, and vice versa.
  [[nodiscard]] bool IsStorageCompatible(const Field& other) const;
  [[nodiscard]] std::string FormatStorageType() const;
};

// One version of a lake table's schema.
struct FileSchema {
  FileFormat format = FileFormat::kParquet;
  std::vector<Field> columns;
  std::vector<std::string> key;    // Empty: the rows are a multiset.
  bool is_key_unenforced = false;  // The key may have duplicates or NULLs.
  std::vector<std::string> primary_key;
  bool primary_key_deferrable = false;
  bool loaded_at = false;

  bool operator==(const FileSchema&) const = default;

  // Returns columns.size() if `column` does not exist.
  [[nodiscard]] size_t FindIndex(const std::string& column) const;
  [[nodiscard]] const Field* Find(const std::string& column) const;
  [[nodiscard]] std::string GetOperationColumn() const;
  [[nodiscard]] const char* GetExtension() const;

  // Returns `columns`, kLoadedAtColumn if enabled, and kSnapshotColumn. A change file also has the
  // operation column, kSequenceColumn and kMissingColumn.
  [[nodiscard]] std::vector<Field> GetFileColumns(bool is_change_file) const;
};

FileSchema ToFileSchema(const TableSchema& table);
// Returns the table as a lake source presents it. Its cells are text.
TableSchema ToTableSchema(const FileSchema& file_schema);

}  // namespace tailrace::lake
