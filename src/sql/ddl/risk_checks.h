#pragma once

#include <string>

#include "common/context.h"
#include "sql/binding/table_binding.h"

// Checks on a target table that --allow can override.
namespace tailrace::sql {

// Records in `table.risks` that its triggers fire on this session's writes. `hint` is the
// connector's advice on preventing that.
void AddTriggerRisk(TargetTable& table, std::string hint);

// Returns a Diagnostic for each of the table's risks that applies to the binding's mapping and that
// `context` does not allow. `is_registered` is true if the stored pipeline state already lists the
// table.
Diagnostics CheckRisks(const TableBinding& binding, bool is_registered, const Context& context);

}  // namespace tailrace::sql
