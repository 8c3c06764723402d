#pragma once

#include <map>
#include <span>

#include "sql/dml/sql_fragments.h"

namespace tailrace::sql {

// Returns which values of `part`, bound to `column`, WriteCascades() compares as the source does.
ComparableValues FindComparableValues(const LoadColumn& column, const CascadeRule::ColumnPair& part,
                                      const Dialect& dialect);

struct CascadeTable {
  const TableBinding& binding;
  const TableSchema& schema;
  WriteStats& stats;
  SqlFragments sql;
};

// Applies to the target the foreign key actions that the source executed without logging them.
// `tables` holds every table that the cascades can reach, by mapping index.
void WriteCascades(std::span<const CascadeEvent> cascades,
                   const std::map<size_t, CascadeTable>& tables, const Dialect& dialect,
                   StatementBatch& statement_batch, const WriteOptions& options);

}  // namespace tailrace::sql
