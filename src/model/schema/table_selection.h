#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/schema/table_schema.h"

namespace tailrace {

// An option that takes a plain value and TABLE=VALUE overrides. The plain value's pattern is "".
template <typename T>
using PerTable = std::map<std::string, T>;

struct TablePattern {
  std::string from;
  std::string to;  // Empty: the table keeps its name.

  bool operator==(const TablePattern&) const = default;
};

// The options that select a pipeline's tables and columns and affect its rows. They are stored, and
// apply until they are specified again.
struct TableSelection {
  std::optional<std::vector<TablePattern>> tables;
  std::optional<std::vector<std::string>> exclude;
  // By source schema; the key "" matches all schemas.
  std::map<std::string, std::string> schemas;
  PerTable<std::vector<std::string>> columns;
  PerTable<std::vector<std::string>> exclude_columns;
  PerTable<std::vector<std::string>> keys;
  PerTable<bool> soft_deletes;
  PerTable<bool> loaded_at;
  PerTable<bool> raw_text;
  PerTable<bool> json_lines;
  std::optional<std::string> publication;
  // Not an option. By table id, the additional names under which exclusions apply to a table: its
  // former names, and those of the table that it is a partition or a shadow table of.
  std::map<std::string, std::vector<TableName>> aliases;

  bool operator==(const TableSelection&) const = default;
};

}  // namespace tailrace
