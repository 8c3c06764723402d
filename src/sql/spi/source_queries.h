#pragma once

#include <string>

#include "model/spi/source.h"
#include "sql/spi/session.h"

// Helpers for sources that read tables with SQL queries.
namespace tailrace::sql {

// Converts `table` to a source table whose columns use `codec`. For connectors that share one
// catalog implementation between source and target.
SourceTable ToSourceTable(const TargetTable& table, const Codec& codec);

// Returns "SELECT items FROM table", with a WHERE clause unless `condition` is empty.
std::string BuildSelectQuery(const std::string& items, const std::string& table,
                             const std::string& condition);

// Returns true if `condition` could close its enclosing parentheses or end the statement early.
bool EscapesWhereClause(std::string_view condition);

}  // namespace tailrace::sql
