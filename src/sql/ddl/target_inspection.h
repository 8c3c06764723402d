#pragma once

#include <span>
#include <vector>

#include "sql/binding/table_binding.h"

namespace tailrace::sql {

// Returns the statements that would write a table. May add to the table's plan.
using DryRunSqlGenerator = std::function<std::vector<std::string>(const TableBinding&, TablePlan&)>;
// Returns an error for each risk of a table that --allow does not override.
using RiskCheck = std::function<Diagnostics(const TableBinding&)>;

// Implements Target::Inspect(), except for the checks on the stored state.
std::vector<TargetTableInspection> InspectTables(std::span<const TableMapping> mappings,
                                                 Catalog& catalog,
                                                 const DryRunSqlGenerator& generate_sql,
                                                 const RiskCheck& check_risks = nullptr);

}  // namespace tailrace::sql
