#include "engine/reconcile/generated_columns.h"

#include <fmt/format.h>

#include <algorithm>

namespace tailrace {
namespace {

bool IsKeyColumn(const TableSchema& schema, size_t index) {
  return std::ranges::count(schema.key, index) + std::ranges::count(schema.primary_key, index) > 0;
}

// Returns `schema` with the selected columns that have a `source_expression` moved to `computed`.
template <typename Predicate>
SchemaPtr MoveToComputed(const SchemaPtr& schema, const Predicate& is_selected) {
  std::vector<size_t> kept_indexes;
  std::vector<Column> computed;
  for (size_t index = 0; index < schema->columns.size(); ++index) {
    const Column& column = schema->columns[index];
    if (column.source_expression && !IsKeyColumn(*schema, index) && is_selected(column)) {
      computed.push_back(column);
    } else {
      kept_indexes.push_back(index);
    }
  }
  if (computed.empty()) return schema;
  auto result = std::make_shared<TableSchema>(ProjectColumns(*schema, kept_indexes));
  const auto is_excluded = [&](int id) {
    return std::ranges::count(result->columns, id, &Column::id) == 0;
  };
  for (Column& column : computed) {
    column.source_expression.reset();
    if (std::ranges::any_of(column.computed_from, is_excluded)) column.expression.clear();
  }
  result->computed = std::move(computed);
  return result;
}

const Column* FindComputedColumn(const TableSchema& schema, const std::string& name) {
  const auto found = std::ranges::find(schema.computed, name, &Column::name);
  return found != schema.computed.end() ? &*found : nullptr;
}

SchemaPtr AssignByInspection(const SelectedTable& table, const TableState* stored, Target& target) {
  const SchemaPtr candidate = MoveToComputed(table.schema, [&](const Column& column) {
    return stored == nullptr || !stored->schema->HasColumn(column.name);
  });
  if (candidate->computed.empty()) return table.schema;
  const bool is_renamed = stored != nullptr && stored->schema->name != table.schema->name;
  const TableMapping mapping{.schema = candidate,
                             .target = is_renamed ? stored->target : table.target};
  const TargetTableInspection inspection = target.Inspect({&mapping, 1}).at(0);
  return MoveToComputed(table.schema, [&](const Column& column) {
    const Column* current = FindComputedColumn(*candidate, column.name);
    if (current == nullptr ||
        !inspection.generated_columns.contains(target.info().NormalizeColumnName(column.name)))
      return false;
    // After a change of the expression, the target must be able to compute the new one.
    const Column* old =
        stored != nullptr ? FindComputedColumn(*stored->schema, column.name) : nullptr;
    return old == nullptr || old->expression == current->expression ||
           (!current->expression.empty() && current->locale == old->locale);
  });
}

}  // namespace

void AssignGeneratedColumns(SelectedTable& table, const TableState* stored, Target& target,
                            bool can_inspect) {
  if (!can_inspect && stored != nullptr) {
    table.schema = RepeatGeneratedColumnAssignment(table.schema, *stored->schema);
  } else if (!target.info().append_only) {
    table.schema = AssignByInspection(table, stored, target);
  }
  for (size_t index = 0; index < table.schema->columns.size(); ++index) {
    const Column& column = table.schema->columns[index];
    if (!column.source_expression || column.source_expression->is_logged) continue;
    if (IsKeyColumn(*table.schema, index)) {
      table.diagnostics.push_back(
          {.message = "the change log omits this generated column, so it cannot identify a row",
           .location = {.column = column.name},
           .hint = "name other columns with --key",
           .code = ErrorCode::kNoRowIdentifier});
    } else if (column.source_expression->sql.empty()) {
      table.diagnostics.push_back(
          {.message =
               "the change log omits this generated column, and its expression cannot be evaluated "
               "from the row's values: it uses a system column, or differs between partitions",
           .location = {.column = column.name},
           .hint = fmt::format("exclude it with --exclude-columns {}={}",
                               table.schema->name.ToString(), column.name)});
    }
  }
}

SchemaPtr RepeatGeneratedColumnAssignment(const SchemaPtr& schema, const TableSchema& previous) {
  return MoveToComputed(schema, [&](const Column& column) {
    return FindComputedColumn(previous, column.name) != nullptr;
  });
}

}  // namespace tailrace
