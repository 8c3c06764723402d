#pragma once

#include <memory>

#include "connectors/sqlite/database.h"

namespace tailrace::sqlite {

// Returns a consistent copy of `source` in a temporary file, which is deleted when it is closed.
// The source is locked only for each step of the backup.
std::unique_ptr<Database> CreateBackup(Database& source, const Context& context);

}  // namespace tailrace::sqlite
