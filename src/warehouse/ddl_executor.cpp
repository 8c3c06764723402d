#include "warehouse/ddl_executor.h"

#include "sql/ddl/alter_table.h"
#include "sql/ddl/create_table.h"

namespace tailrace::warehouse {

bool DdlExecutor::Prepare(const TableMapping& mapping, LoadMode load_mode) {
  if (created_.contains(mapping.target)) return true;
  try {
    std::optional<sql::TargetTable> table = sql::DescribeBeforeAlter(mapping, warehouse_);
    if (!table || load_mode == LoadMode::kRebuild) {
      if (table) ExecuteDdl("DROP TABLE " + table->own_rows);
      warehouse_.EnsureSchema(mapping.target.schema);
      writer_.InvalidateTable(mapping.target);
      warehouse_.ExecuteDdl(sql::PlanCreateTable(mapping, warehouse_).create);
      created_[mapping.target] = !table;
      return true;
    }
    TextRowImage backfill_values;
    if (mapping.schema_change) ApplySchemaChange(mapping, *table, backfill_values);
    for (const std::string& sql : sql::AddMetadataColumns(mapping, warehouse_, *table))
      ExecuteDdl(sql);
    writer_.InvalidateTable(mapping.target);
    if (load_mode == LoadMode::kReplace) {
      writer_.Clear(mapping);
    } else if (!backfill_values.empty()) {
      writer_.BackfillColumns(mapping, backfill_values);
    }
    return false;
  } catch (const Error& error) {
    throw error.WithLocation({.table = mapping.schema->name.ToString()});
  }
}

void DdlExecutor::ApplySchemaChange(const TableMapping& mapping, sql::TargetTable& table,
                                    TextRowImage& backfill_values) {
  sql::WrapAlterErrors(mapping, [&] {
    const sql::AlterTablePlan plan = sql::PlanAlterTable(mapping, warehouse_, table);
    backfill_values = plan.backfill_values;
    for (const auto& [name, value] : backfill_values) {
      if (std::ranges::contains(plan.populated_columns, name))
        ThrowIfAnyError({{.message = "the table already has a column " + name +
                                     ", whose values would be overwritten"}});
    }
    for (const std::string& sql : plan.statements) ExecuteDdl(sql);
  });
}

void DdlExecutor::SwapInShadowTable(const TableName& shadow, const TableName& name) {
  const bool replaces = warehouse_.Describe(name).has_value();
  for (const std::string& sql : warehouse_.dialect().BuildRenameTable(shadow, name, replaces)) {
    if (!sql.empty()) ExecuteDdl(sql);
  }
  writer_.InvalidateTable(shadow);
  writer_.InvalidateTable(name);
}

void DdlExecutor::Drop(const TableName& name) {
  if (warehouse_.Describe(name)) ExecuteDdl("DROP TABLE " + warehouse_.dialect().QuoteTable(name));
  writer_.InvalidateTable(name);
}

void DdlExecutor::DropCreatedTables() {
  for (const auto& [name, is_new] : std::exchange(created_, {})) {
    const std::string table = warehouse_.dialect().QuoteTable(name);
    writer_.InvalidateTable(name);
    // Other sessions could see the table and may have inserted rows.
    if (is_new && warehouse_.Query("SELECT 1 FROM " + table + " LIMIT 1").empty())
      warehouse_.ExecuteDdl("DROP TABLE " + table);
  }
}

void DdlExecutor::ExecuteDdl(const std::string& sql) {
  fence_();
  warehouse_.ExecuteDdl(sql);
  warehouse_.context().failpoint("after-ddl");
}

}  // namespace tailrace::warehouse
