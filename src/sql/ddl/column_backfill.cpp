#include <fmt/format.h>

#include <algorithm>

#include "sql/ddl/alter_table.h"
#include "sql/dml/sql_fragments.h"

namespace tailrace::sql {
namespace {

Statement BuildOverwriteCheck(const TableBinding& binding, const Dialect& dialect, size_t column,
                              const std::optional<std::string>& backfill) {
  const SqlFragments fragments(binding, dialect);
  const Type& type = binding.columns[column].type;
  const std::string present = "t." + fragments.quoted_name(column);
  const std::string update = dialect.BuildUpdate({binding.target.own_rows, "t"},
                                                 {fragments.quoted_name(column) + " = " + present});
  Statement check{fmt::format("{} WHERE {} IS NOT NULL", update, present), binding.GetSourceName()};
  if (backfill) {
    const std::string expected =
        fragments.BindTypedValue(column, Cell::FromBytes(*backfill), check);
    SqlFragments::FullRowComparison actual{dialect.BuildFingerprint({{present, &type}})};
    actual.operators.assign(actual.parts.size(), dialect.features().fingerprint_equals);
    check.sql +=
        " AND NOT (" + actual.BuildEquality({dialect.BuildFingerprint({{expected, &type}})}) + ")";
  }
  check.on_count = [name = binding.schema().columns[column].name](int64_t rows) {
    if (rows > 0)
      ThrowIfAnyError(
          {{.message = fmt::format(
                "the table already has a column {}, whose values would be overwritten", name)}});
  };
  return check;
}

}  // namespace

void BackfillColumns(const TableMapping& mapping, const AlterTablePlan& plan, Catalog& catalog,
                     StatementBatch& statement_batch) {
  statement_batch.Flush();
  const TargetTable table = catalog.Describe(mapping.target).value();
  const TableBinding binding = std::move(BindTables({&mapping, 1}, {&table, 1}, catalog)[0]);
  if (!binding.schema_mismatches.empty()) throw Error(ErrorKind::kTable, binding.schema_mismatches);
  const SqlFragments fragments(binding, catalog.dialect());
  Statement update{.table = mapping.schema->name.ToString()};
  std::vector<std::string> assignments;
  for (const auto& [name, value] : plan.backfill_values) {
    const size_t column = mapping.schema->GetColumnIndex(name);
    if (std::ranges::contains(plan.populated_columns, name))
      statement_batch.Add(BuildOverwriteCheck(binding, catalog.dialect(), column, value));
    const Cell cell = value ? Cell::FromBytes(*value) : Cell();
    assignments.push_back(fragments.quoted_name(column) + " = " +
                          fragments.BindValue(column, cell, update));
  }
  update.sql = fragments.BuildUpdate(std::move(assignments));
  statement_batch.Run(std::move(update));
}

}  // namespace tailrace::sql
