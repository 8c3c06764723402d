#pragma once

#include <string>
#include <vector>

#include "sql/binding/table_binding.h"

namespace tailrace::sql {

// Returns the statements that a cycle with one insert, one update and one delete would execute.
std::vector<std::string> GenerateDryRunSql(const TableBinding& binding, const Session& session,
                                           const Context& context);

}  // namespace tailrace::sql
