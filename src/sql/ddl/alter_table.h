#pragma once

#include <string>
#include <vector>

#include "sql/spi/session.h"

namespace tailrace::sql {

// The statements that apply a mapping's SchemaChange. Changes that the table already has are
// omitted, so that non-transactional DDL can be retried after a crash.
struct AlterTablePlan {
  // Must be committed before a row uses the labels.
  std::vector<std::string> enum_label_statements;
  std::vector<std::string> statements;
  bool requires_empty_table = false;
  std::vector<std::string> after_load;
  TextRowImage backfill_values;
  // Columns that are new in the source but already contain values in the target.
  std::vector<std::string> populated_columns;
  Diagnostics errors;
};

// Runs `action`, converting a failure to a table Error that says the target table cannot be
// altered. Transient, stop and fencing errors propagate unchanged.
void WrapAlterErrors(const TableMapping& mapping, const std::function<void()>& action);

// Describes the target table under its new name, or else under its old name.
std::optional<TargetTable> DescribeBeforeAlter(const TableMapping& mapping, Catalog& catalog);

// Also updates `table` to describe the altered table.
AlterTablePlan PlanAlterTable(const TableMapping& mapping, Catalog& catalog, TargetTable& table);

// Sets the backfill values of `plan` in every row. Throws if that would overwrite a different
// value.
void BackfillColumns(const TableMapping& mapping, const AlterTablePlan& plan, Catalog& catalog,
                     StatementBatch& statement_batch);

}  // namespace tailrace::sql
