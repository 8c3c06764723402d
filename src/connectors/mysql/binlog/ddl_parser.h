#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/mysql_lexer.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// The effect of a logged DDL statement on a table.
enum class DdlKind : uint8_t {
  kNone,
  kChangesDefault,
  kDropsConstraint,  // The constraint may have been a foreign key.
  kCreatesIfMissing,
  kTruncates,
  kRenames,
  kAddsColumn,  // With a constant default, or none.
  kDropsColumn,
  kRenamesColumn,
  kRedefinesColumn,  // May also rename the column.
  kUnknown,          // May have changed any row.
};

struct DdlOperation {
  TableName table;  // An empty table name means every table in the schema.
  DdlKind kind;
  TableName new_table;
  std::string column;
  std::string new_column;
  bool has_default = false;
};

struct ParsedStatement {
  bool writes_rows = false;  // Not DDL: the statement may have changed any rows.
  std::vector<DdlOperation> operations;
};

// `database` is the statement's default database.
ParsedStatement ParseStatement(std::span<const Token> statement, const std::string& database);

}  // namespace tailrace::mysql
