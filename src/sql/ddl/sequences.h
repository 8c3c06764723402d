#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "sql/spi/session.h"

// Keeps the target's sequences from generating values that were copied.
namespace tailrace::sql {

// Advances each sequence of table `name` past its column's values, and past `last_values`, which is
// keyed by column name.
void AdvanceTableSequences(Catalog& catalog, const TableName& name,
                           const std::map<std::string, int64_t>& last_values = {});

// See MutableTables::ReserveKeys(). The table must exist.
int64_t ReserveKeyRange(Catalog& catalog, const TableName& name, const std::string& column,
                        int64_t count);

}  // namespace tailrace::sql
