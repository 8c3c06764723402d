#include "sql/ddl/target_inspection.h"

#include <algorithm>

#include "sql/ddl/alter_table.h"
#include "sql/ddl/create_table.h"

namespace tailrace::sql {
namespace {

struct InspectionResult {
  TargetTableInspection inspection;
  TargetTable table;  // The table as it will be after preparation.
  std::vector<std::string> notes;
};

InspectionResult InspectTable(const TableMapping& mapping, Catalog& catalog) {
  const CreateTablePlan create_plan = PlanCreateTable(mapping, catalog);
  const std::optional<TargetTable> existing =
      create_plan.table.diagnostics.empty() ? DescribeBeforeAlter(mapping, catalog) : std::nullopt;
  InspectionResult result{.inspection = {.exists = existing.has_value()},
                          .table = existing.value_or(create_plan.table)};
  TargetTableInspection& inspection = result.inspection;
  if (!existing) {
    if (result.table.diagnostics.empty())
      Append(result.table.diagnostics, catalog.DescribeSchema(mapping.target.schema).diagnostics);
    inspection.sql = {create_plan.create};
    inspection.sql.append_range(create_plan.indexes);
    inspection.sql.append_range(create_plan.after_load);
    result.notes = create_plan.notes;
  } else if (existing->diagnostics.empty()) {
    for (const TargetColumn& column : existing->columns)
      inspection.column_types[catalog.info().NormalizeColumnName(column.name)] = column.type;
    inspection.has_rows = catalog.HasRows(existing->own_rows);
    std::vector<std::string> metadata_ddl = AddMetadataColumns(mapping, catalog, result.table);
    inspection.needs_metadata_columns = !metadata_ddl.empty();
    inspection.matches_created_schema = create_plan.IsSatisfiedBy(result.table, catalog.info());
    inspection.has_dependent_objects = existing->has_dependent_objects || existing->has_triggers ||
                                       !existing->foreign_keys.empty();
    AlterTablePlan alter_plan = PlanAlterTable(mapping, catalog, result.table);
    inspection.alter_errors = std::move(alter_plan.errors);
    inspection.has_target_only_columns = !alter_plan.populated_columns.empty();
    for (const auto* part : {&alter_plan.enum_label_statements, &alter_plan.statements,
                             &metadata_ddl, &alter_plan.after_load})
      inspection.sql.append_range(*part);
    // Omits the ALTER TABLE plan's statements, which may turn out to be unnecessary.
    for (const std::string& sql : metadata_ddl)
      result.notes.push_back("to be run on the target: " + sql);
  }
  inspection.diagnostics = result.table.diagnostics;
  if (mapping.streams_changes) Append(inspection.diagnostics, result.table.sync_diagnostics);
  inspection.primary_key = result.table.primary_key;
  inspection.has_sequences =
      std::ranges::any_of(result.table.columns,
                          [](const TargetColumn& column) { return !column.sequence.empty(); }) ||
      std::ranges::any_of(mapping.schema->columns, [](const Column& column) {
        return column.identity != IdentityGeneration::kNone;
      });

  if (mapping.unlogged) {
    const bool supports_unlogged = existing ? !existing->set_unlogged_sql.empty()
                                            : catalog.dialect().features().unlogged_tables;
    result.notes.emplace_back(
        supports_unlogged
            ? "it is unlogged while it is loaded"
            : "--unlogged does nothing here: the target cannot change how this table is logged");
  }
  return result;
}

// Lists the target's generated columns, and adds a schema mismatch for each one that would replace
// the values of an ordinary source column.
void InspectGeneratedColumns(const TableBinding& binding, const TargetInfo& info,
                             TargetTableInspection& inspection) {
  for (const TargetColumn& column : binding.target.columns) {
    if (column.generated)
      inspection.generated_columns.insert(info.NormalizeColumnName(column.name));
  }
  if (binding.mapping.load_mode == LoadMode::kDelete) return;
  for (const Column& column : binding.schema().columns) {
    if (column.generated ||
        !inspection.generated_columns.contains(info.NormalizeColumnName(column.name)))
      continue;
    inspection.schema_mismatches.push_back(
        {.message =
             "the column is a generated column in the target, which would replace the source's "
             "values",
         .location = {.column = column.name},
         .hint = "make the target's column an ordinary one; or, to let the target compute it, "
                 "exclude it with --exclude-columns",
         .code = ErrorCode::kSchemaMismatch});
  }
}

}  // namespace

std::vector<TargetTableInspection> InspectTables(std::span<const TableMapping> mappings,
                                                 Catalog& catalog,
                                                 const DryRunSqlGenerator& generate_sql,
                                                 const RiskCheck& check_risks) {
  std::vector<InspectionResult> results;
  std::vector<TargetTable> tables;
  for (const TableMapping& mapping : mappings) {
    tables.push_back(results.emplace_back(InspectTable(mapping, catalog)).table);
    NormalizeForeignKeyNames(tables.back(), mappings, catalog);
  }
  std::vector<TargetTableInspection> inspections;
  for (const TableBinding& binding : BindTables(mappings, tables, catalog)) {
    const InspectionResult& result = results[inspections.size()];
    TargetTableInspection& inspection = inspections.emplace_back(result.inspection);
    inspection.foreign_keys = binding.target.foreign_keys;
    inspection.rejects_nulls = binding.rejects_nulls;
    if (!binding.target_only_columns.empty()) inspection.has_target_only_columns = true;
    inspection.schema_mismatches = binding.schema_mismatches;
    if (check_risks) Append(inspection.diagnostics, check_risks(binding));
    InspectGeneratedColumns(binding, catalog.info(), inspection);
    if (!inspection.schema_mismatches.empty()) continue;
    TablePlan& plan = inspection.plan.emplace(binding.plan);
    plan.notes.append_range(result.notes);
    Append(inspection.diagnostics, plan.diagnostics);
    if (!plan.diagnostics.empty() || binding.schema().columns.empty()) continue;
    inspection.sql.append_range(generate_sql(binding, plan));
  }
  return inspections;
}

}  // namespace tailrace::sql
