#include "sql/write/cascade_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "common/strings.h"

namespace tailrace::sql {
namespace {

using Action = CascadeRule::Action;

constexpr size_t kMaxParentsPerStatement = 200;
constexpr size_t kMaxQueuedCascadeStatements = 100;
constexpr int kMaxCascadeDepth = 15;  // No supported source cascades deeper.

// Returns true for a text column whose collation is not the source's.
bool NeedsNormalization(const LoadColumn& column, const Dialect& dialect) {
  const Type& source = column.source->type;
  return column.type.kind == TypeKind::kText &&
         (source.engine != column.type.engine || column.type.modifier != kCaseless ||
          dialect.NeedsExactMatch(source, column.type));
}

// The rows `t` of `table` that satisfy `condition`, joined with the rows `s` of `parents` if set.
struct RowSelection {
  const CascadeTable& table;
  // Each returns an SQL fragment and adds its parameters to the statement.
  std::function<std::string(Statement&)> condition;
  std::function<std::string(Statement&)> parents;
  int depth = 1;

  std::string BuildSelect(const std::string& items, Statement& statement) const {
    return fmt::format("SELECT {} FROM {}{} t WHERE {}", items,
                       parents ? parents(statement) + " s, " : "", table.binding.target.own_rows,
                       condition(statement));
  }
};

// New values by column name. Empty means that the rows are deleted.
using ColumnAssignments = std::map<std::string, Cell>;

struct CascadeWriter {
  const std::map<size_t, CascadeTable>& tables;
  const Dialect& dialect;
  StatementBatch& statement_batch;
  MetadataValueGenerator metadata_values;
  std::vector<const CascadeTable*> path;  // The tables from the root cascade to the current level.

  void WriteRuleCascades(std::span<const CascadeEvent* const> cascades) {
    const CascadeEvent& first = *cascades[0];
    const CascadeTable& table = tables.at(first.table);
    const CascadeRule& rule = table.schema.cascades[first.rule];
    std::vector<Cell> cells(table.schema.columns.size());
    if (first.after) first.after.Unpack(cells);
    ColumnAssignments new_values;
    for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
      const Cell cell = cells[table.schema.GetColumnIndex(part.column)];
      if ((first.after ? rule.on_update : rule.on_delete) == Action::kSetNull) {
        new_values[part.column] = Cell();
      } else if (first.after && !cell.absent()) {
        new_values[part.column] = cell;
      }
    }
    const auto condition = [&](Statement& statement) {
      std::vector<std::string> alternatives;
      for (const CascadeEvent* cascade : cascades) {
        cascade->before.Unpack(cells);
        std::vector<std::string> values;
        for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
          const size_t column = table.schema.GetColumnIndex(part.column);
          const std::string value = table.sql.BindTypedValue(column, cells[column], statement);
          values.push_back(NormalizeForComparison(table, part, value));
        }
        alternatives.push_back(BuildReferenceCondition(table, rule, values));
      }
      return fmt::format("({}) AND {}", Join(alternatives, " OR "), table.sql.MatchLive());
    };
    ApplyRecursively({table, condition}, new_values);
  }

  // Changes the deepest level first, since its rows are selected through the levels above.
  void ApplyRecursively(const RowSelection& rows, const ColumnAssignments& new_values) {
    path.push_back(&rows.table);
    // In a cycle the same rows are visited again after their deletion, so tables that are not on
    // the path go first.
    for (const bool on_path : {false, true}) {
      if (rows.depth < kMaxCascadeDepth) ApplyToChildren(rows, new_values, on_path);
    }
    path.pop_back();
    UpdateOrDeleteRows(rows, new_values);
    statement_batch.FlushIfFull(kMaxQueuedCascadeStatements);
  }

  void ApplyToChildren(const RowSelection& rows, const ColumnAssignments& new_values,
                       bool on_path) {
    for (const CascadeTable& child : std::views::values(tables)) {
      if (std::ranges::contains(path, &child) != on_path) continue;
      for (const CascadeRule& rule : child.schema.cascades) {
        const Action action = new_values.empty() ? rule.on_delete : rule.on_update;
        if (rule.parent != rows.table.schema.name || action == Action::kNone ||
            !child.schema.CanApplyCascade(rule))
          continue;
        ColumnAssignments child_values;
        for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
          if (new_values.contains(part.parent_column))
            child_values[part.column] = new_values.at(part.parent_column);
        }
        if (!new_values.empty() && child_values.empty()) continue;
        if (action == Action::kSetNull) {
          for (const CascadeRule::ColumnPair& part : rule.column_pairs)
            child_values[part.column] = Cell();
        }
        // This probe is the only early exit from a foreign key cycle.
        if (rows.depth > 1 && !HasRows(rows)) return;
        ApplyRecursively(SelectChildRows(rows, child, rule), child_values);
      }
    }
  }

  void UpdateOrDeleteRows(const RowSelection& rows, const ColumnAssignments& new_values) {
    const CascadeTable& table = rows.table;
    const TableBinding& binding = table.binding;
    Statement statement{
        .table = table.schema.name.ToString(),
        .on_count = [&stats = table.stats](int64_t count) { stats.written += count; }};
    const std::string condition = rows.condition(statement);
    const std::string parents = rows.parents ? rows.parents(statement) : "";
    if (new_values.empty() && !binding.soft_deletes()) {
      statement.sql =
          parents.empty()
              ? dialect.BuildDelete({binding.target.own_rows, "t"}, condition)
              : table.sql.BuildDeleteMatching(parents, condition, /*unique_match=*/true);
      return statement_batch.Add(std::move(statement));
    }
    std::vector<std::string> assignments;
    for (const auto& [name, cell] : new_values) {
      const size_t column = table.schema.GetColumnIndex(name);
      assignments.push_back(table.sql.quoted_name(column) + " = " +
                            table.sql.BindValue(column, cell, statement));
    }
    const auto bind_value = [&](MetadataColumn metadata_column, size_t column) {
      const Cell cell =
          metadata_values.GetValue(metadata_column, /*soft_deleted=*/new_values.empty());
      return table.sql.BindValue(column, cell, statement);
    };
    assignments.append_range(table.sql.BuildMetadataAssignments(bind_value));
    statement.sql = parents.empty() ? table.sql.BuildUpdate(assignments) + " WHERE " + condition
                                    : table.sql.BuildUpdateFrom(assignments, parents, condition);
    statement_batch.Add(std::move(statement));
  }

  RowSelection SelectChildRows(const RowSelection& rows, const CascadeTable& child,
                               const CascadeRule& rule) const {
    std::vector<std::string> items;
    std::vector<std::string> values;
    for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
      const std::string value =
          rows.table.sql.QualifyColumn("t", rows.table.schema.GetColumnIndex(part.parent_column));
      items.push_back(
          fmt::format("{} AS v{}", NormalizeForComparison(child, part, value), values.size()));
      values.push_back(fmt::format("s.v{}", values.size()));
    }
    const std::string condition =
        BuildReferenceCondition(child, rule, values) + " AND " + child.sql.MatchLive();
    const auto build_parents = [&rows, items](Statement& statement) {
      return "(" + rows.BuildSelect("DISTINCT " + Join(items), statement) + ")";
    };
    return {child, [condition](Statement&) -> const std::string& { return condition; },
            build_parents, rows.depth + 1};
  }

  bool HasRows(const RowSelection& rows) {
    bool found = false;
    Statement probe{.table = rows.table.schema.name.ToString(),
                    .on_count = [&found](int64_t count) { found = count > 0; }};
    probe.sql = dialect.LimitRows(rows.BuildSelect("1", probe), 1);
    statement_batch.Run(std::move(probe));
    return found;
  }

  // Normalizes `value` to compare as the source's key does.
  std::string NormalizeForComparison(const CascadeTable& table, const CascadeRule::ColumnPair& part,
                                     const std::string& value) const {
    const LoadColumn& column = table.binding.load_columns[table.schema.GetColumnIndex(part.column)];
    return NeedsNormalization(column, dialect) ? NormalizeKeyText(part, value) : value;
  }

  // Returns the condition that row `t` references `values`, which come from
  // NormalizeForComparison().
  std::string BuildReferenceCondition(const CascadeTable& table, const CascadeRule& rule,
                                      const std::vector<std::string>& values) const {
    std::vector<std::string> conditions;
    for (const CascadeRule::ColumnPair& part : rule.column_pairs) {
      const size_t column = table.schema.GetColumnIndex(part.column);
      conditions.push_back(table.sql.BuildEquality(
          column, NormalizeForComparison(table, part, table.sql.QualifyColumn("t", column)),
          values[conditions.size()]));
    }
    return Join(conditions, " AND ");
  }
};

}  // namespace

ComparableValues FindComparableValues(const LoadColumn& column, const CascadeRule::ColumnPair& part,
                                      const Dialect& dialect) {
  if (column.type.kind == TypeKind::kBytes && column.source->type.modifier == kCaseless)
    return ComparableValues::kNone;
  return NeedsNormalization(column, dialect) ? part.comparable_values : ComparableValues::kAll;
}

// The effects of deletes are order-independent, so deletes are grouped by rule.
void WriteCascades(std::span<const CascadeEvent> cascades,
                   const std::map<size_t, CascadeTable>& tables, const Dialect& dialect,
                   StatementBatch& statement_batch, const WriteOptions& options) {
  CascadeWriter writer{tables, dialect, statement_batch, MetadataValueGenerator(options)};
  statement_batch.AddPlannerHint(dialect.GetJoinHint(JoinMethod::kByKey, ""), "");
  std::map<std::pair<uint32_t, uint32_t>, std::vector<const CascadeEvent*>> deletes;
  const auto write_deletes = [&] {
    for (const auto& [rule, group] : deletes) {
      for (const auto chunk : std::views::chunk(group, kMaxParentsPerStatement))
        writer.WriteRuleCascades(chunk);
    }
    deletes.clear();
  };
  for (const CascadeEvent& cascade : cascades) {
    if (cascade.after) {
      write_deletes();
      writer.WriteRuleCascades(std::array{&cascade});
    } else {
      deletes[{cascade.table, cascade.rule}].push_back(&cascade);
    }
  }
  write_deletes();
  statement_batch.Flush();
}

}  // namespace tailrace::sql
