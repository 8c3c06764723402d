#pragma once

#include <string>
#include <vector>

#include "sql/spi/session.h"

namespace tailrace::sql {

// The table that tailrace creates for a mapping, with its DDL.
struct CreateTablePlan {
  TargetTable table;  // Its diagnostics say why the table cannot be created.
  std::string create;
  std::vector<std::string> indexes;
  std::vector<std::string> after_load;
  std::vector<std::string> notes;  // Differences from the source table.

  // Returns true if `existing` has the planned keys and at least the planned columns.
  [[nodiscard]] bool IsSatisfiedBy(const TargetTable& existing, const TargetInfo& info) const;
};

CreateTablePlan PlanCreateTable(const TableMapping& mapping, Catalog& catalog);

// Adds to `table` the metadata columns that `mapping` requires and that are missing. Returns the
// corresponding ALTER TABLE statements.
std::vector<std::string> AddMetadataColumns(const TableMapping& mapping, Catalog& catalog,
                                            TargetTable& table);

}  // namespace tailrace::sql
