#include "engine/runtime/generated_values.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/batch/expression_batch.h"

namespace tailrace {
namespace {

bool HasSourceExpression(const Column& column) { return column.source_expression != nullptr; }

bool IsOmittedFromLog(const Column& column) {
  return column.source_expression && !column.source_expression->is_logged;
}

void ConvertToLoggedSchema(TableSchema& schema, const Source& source) {
  const TableSchema original = schema;
  std::ranges::copy_if(original.columns, std::back_inserter(schema.computed), IsOmittedFromLog);
  std::erase_if(schema.columns, IsOmittedFromLog);
  for (const Column& column : original.columns) {
    if (!column.source_expression) continue;
    for (const Column& input : column.source_expression->inputs) {
      if (FindInputIndex(schema, input) < schema.columns.size()) continue;
      Column& added = schema.columns.emplace_back(input);
      added.codec = &source.GetColumnCodec(input);
      added.labels.clear();
      schema.excluded_column_ids.emplace(input.name, input.id);
    }
  }
  std::ranges::stable_sort(schema.columns, {}, &Column::id);
  for (std::vector<size_t>* key : {&schema.key, &schema.primary_key}) {
    for (size_t& index : *key) index = schema.GetColumnIndex(original.columns[index].name);
  }
}

}  // namespace

std::vector<TableState> ToLoggedTables(std::span<const TableState> tables, const Source& source) {
  std::vector<TableState> logged_tables(tables.begin(), tables.end());
  for (TableState& table : logged_tables) {
    if (std::ranges::none_of(table.schema->columns, HasSourceExpression)) continue;
    table.schema = CopyAndModify(
        *table.schema, [&](TableSchema& schema) { ConvertToLoggedSchema(schema, source); });
  }
  return logged_tables;
}

GeneratedValueFiller::GeneratedValueFiller(std::span<const TableState> tables, const Source& source,
                                           ChangeLog& log)
    : tables_(tables), logged_tables_(ToLoggedTables(tables, source)), log_(log) {
  for (uint32_t index = 0; index < tables.size(); ++index) {
    if (tables[index].schema != logged_tables_[index].schema) affected_tables_.push_back(index);
  }
  if (copies_rows()) evaluator_ = log.OpenEvaluator();
}

bool GeneratedValueFiller::FillBatch(Batch& batch) {
  bool is_complete = true;
  for (const uint32_t table_index : affected_tables_) {
    if (!FillTable(table_index, batch)) is_complete = false;
  }
  return is_complete;
}

bool GeneratedValueFiller::FillTable(uint32_t table_index, Batch& batch) {
  const TableSchema& schema = *tables_[table_index].schema;
  const TableSchema& logged = *logged_tables_[table_index].schema;
  std::vector<Change*> changes;
  for (Change& change : batch.changes) {
    if (change.table == table_index) changes.push_back(&change);
  }

  bool is_complete = true;
  Arena result_arena;
  std::vector<std::vector<ExpressionResult>> results(schema.columns.size());
  std::vector<size_t> logged_indexes;
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const Column& column = schema.columns[index];
    logged_indexes.push_back(logged.GetColumnIndex(column.name));
    if (!IsOmittedFromLog(column)) continue;
    try {
      results[index] = EvaluateForChanges(*evaluator_, logged, column, changes, result_arena);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kTable) throw;
      log_.ReportMissedRows(schema, fmt::format("generated column {} has changed ({})", column.name,
                                                error.diagnostics()[0].message));
      results[index].resize(changes.size());
      is_complete = false;
    }
  }

  std::vector<Cell> logged_cells(logged.columns.size());
  std::vector<Cell> cells(schema.columns.size());
  const auto repack_row = [&](Row& row, const auto& get_result) {
    if (!row) return;
    row.Unpack(logged_cells);
    for (size_t index = 0; index < cells.size(); ++index) {
      cells[index] = logged_indexes[index] < logged_cells.size()
                         ? logged_cells[logged_indexes[index]]
                         : get_result(index);
    }
    row = Row::Pack(cells, batch.arena);
  };
  for (size_t change = 0; change < changes.size(); ++change) {
    repack_row(changes[change]->before,
               [&](size_t index) { return results[index][change].before; });
    repack_row(changes[change]->after, [&](size_t index) { return results[index][change].after; });
  }
  for (CascadeEvent& cascade : batch.cascades) {
    if (cascade.table != table_index) continue;
    for (Row* row : {&cascade.before, &cascade.after})
      repack_row(*row, [](size_t /*index*/) { return Cell::Absent(); });
  }
  return is_complete;
}

}  // namespace tailrace
