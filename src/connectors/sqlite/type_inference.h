#pragma once

#include "connectors/sqlite/database.h"
#include "model/schema/table_schema.h"

namespace tailrace::sqlite {

// A SQLite column may hold values of any type. Reads the rows of `select`, and gives each column of
// `table` its declared type if every value conforms, and otherwise the narrowest type that holds
// all values.
void InferTypesFromRows(Database& database, const std::string& select, TableSchema& table);

}  // namespace tailrace::sqlite
