#pragma once

#include "engine/reconcile/table_selector.h"
#include "model/spi/target.h"
#include "model/state/pipeline_state.h"

// Decides whether the source or the target computes each generated column that the change log
// omits. A source describes such a column as an ordinary one with a `source_expression`. If the
// target's column is generated too, it moves to TableSchema::computed, and rows do not contain it.
namespace tailrace {

// Makes that decision for `table`, and adds a diagnostic for each column that neither database can
// compute. `stored` is the table's state, or null. The target is inspected only if `can_inspect` is
// true and the table has a column that `stored` does not already contain.
void AssignGeneratedColumns(SelectedTable& table, const TableState* stored, Target& target,
                            bool can_inspect);

// Returns `schema` with the decisions that were made for `previous`.
SchemaPtr RepeatGeneratedColumnAssignment(const SchemaPtr& schema, const TableSchema& previous);

}  // namespace tailrace
