#pragma once

#include <optional>
#include <string>

#include "connectors/duckdb/database.h"
#include "sql/spi/session.h"

// Reads the attached file's catalog, in which names are case-insensitive.
namespace tailrace::duckdb {

std::string BuildNameCondition(const char* column, const std::string& name);
std::string BuildSchemaCondition(const std::string& schema);

// A view has an error in `diagnostics`, since it is not writable.
std::optional<sql::TargetTable> ReadTableMetadata(Database& database, const TableName& name);

}  // namespace tailrace::duckdb
