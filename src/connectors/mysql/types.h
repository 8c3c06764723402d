#pragma once

#include <string>
#include <vector>

#include "model/schema/table_schema.h"

namespace tailrace::mysql {

inline constexpr const char* kEngine = "mysql";  // MariaDB too.

// A parsed catalog column type, with its "CHARACTER SET a COLLATE b" suffix if any.
struct ParsedColumnType {
  explicit ParsedColumnType(std::string_view type_name);

  [[nodiscard]] bool HasLabels() const { return name == "enum" || name == "set"; }
  // Returns 0 unless this is an integer type.
  [[nodiscard]] int GetIntegerBits() const;
  // Whether different strings may compare as equal, even if only through trailing spaces.
  [[nodiscard]] bool HasInexactCollation() const;
  // The values that the collation compares bytewise, apart from case and trailing spaces.
  [[nodiscard]] ComparableValues GetComparableValues() const;

  std::string name;
  int size = -1;   // The first number in parentheses, or -1.
  int scale = -1;  // The second, or -1.
  std::vector<std::string> labels;
  bool is_unsigned = false;
  bool zerofill = false;
  std::string charset;
  std::string collation;
};

// Returns the clause that lets a text type store any string and compare bytewise.
std::string GetExactCollationClause(bool mariadb);

// The arguments are those of information_schema.COLUMNS.
Type ParseType(std::string_view column_type, const std::string& charset,
               const std::string& collation);

// Returns the type name for a non-key column, ignoring the row size limit.
std::string FormatNeutralType(const Type& type, bool mariadb);
// Returns the type name for `column` within the key and row size limits. Prefers `native_name`, the
// source's type name, if it is not empty.
std::string FormatColumnType(const TableSchema& table, const Column& column,
                             const std::string& native_name, bool mariadb);

}  // namespace tailrace::mysql
