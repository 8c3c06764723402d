#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema/table_schema.h"

namespace tailrace::formats {

// The value that a new column has in the rows that existed before it was added.
struct Backfill {
  bool is_known = true;
  std::optional<std::string> text;  // As GetTextCodec() reads it. Nothing for NULL.
};

// One effect of a DDL statement that affects the target table.
struct DdlChange {
  enum class Action : uint8_t {
    kCreateTable,
    kCreateTableIfMissing,
    kDropTable,
    kDropSchema,  // `table` has only its schema.
    kRenameTable,
    kAddColumn,
    kDropColumn,
    kRenameColumn,
    kChangeRows,  // Without an event for each row, as DROP PARTITION does.
  };

  Action action;
  TableName table;
  TableName new_table;
  std::string column;
  std::string new_column;
  Type column_type;   // For kAddColumn.
  Backfill backfill;  // For kAddColumn.
};

// Parses DDL in MySQL's syntax, which covers the common statements of other databases. Returns
// nothing for other statements. Unqualified names are in `default_schema`.
std::vector<DdlChange> ParseDdl(std::string_view sql, const std::string& default_schema);

}  // namespace tailrace::formats
