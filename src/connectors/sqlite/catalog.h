#pragma once

#include <optional>

#include "connectors/sqlite/database.h"
#include "sql/spi/session.h"

// Reads the file's catalog, in which names are case-insensitive and the only schema is "main".
namespace tailrace::sqlite {

inline constexpr const char* kSchema = "main";

// Anything but an ordinary table has an error in `diagnostics`, since it is not writable.
std::optional<sql::TargetTable> ReadTableMetadata(Database& database, const TableName& name);

}  // namespace tailrace::sqlite
