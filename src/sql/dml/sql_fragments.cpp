#include "sql/dml/sql_fragments.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::sql {
namespace {

// Returns a DuckDB statement that deletes each row `t` that meets `filter` with a row `s` of
// `rows`, and inserts it again with `new_values`. MERGE gets the row twice: with and without its
// rowid.
std::string BuildReinsertion(const TableBinding& binding, const Dialect& dialect,
                             const std::string& rows, const std::string& filter,
                             const std::map<std::string, std::string>& new_values) {
  std::vector<std::string> names;
  std::vector<std::string> items;
  for (const TargetColumn& column : binding.target.columns) {
    if (column.generated) continue;
    const std::string& name = names.emplace_back(dialect.Quote(column.name));
    items.push_back(fmt::format(
        "{} AS {}", new_values.contains(name) ? new_values.at(name) : "t." + name, name));
  }
  return fmt::format(
      "MERGE INTO {0} u USING (SELECT unnest([t.rowid, NULL]) AS _tailrace_row, {1} FROM {0} t, "
      "{2} s WHERE {3}) m "
      "ON u.rowid = m._tailrace_row WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT ({4}) "
      "VALUES (m.{5})",
      binding.target.own_rows, Join(items), rows, filter, Join(names), Join(names, ", m."));
}

}  // namespace

SqlFragments::SqlFragments(const TableBinding& binding, const Dialect& dialect)
    : binding_(binding),
      dialect_(dialect),
      names_(MapToVector(binding.columns,
                         [&](const TargetColumn& column) { return dialect.Quote(column.name); })) {}

std::vector<std::string> SqlFragments::ListInsertColumns(bool with_target_only) const {
  std::vector<std::string> names;
  for (size_t column = 0; column < names_.size(); ++column) {
    if (!binding_.columns[column].generated) names.push_back(names_[column]);
  }
  for (const TargetColumn& column : binding_.target_only_columns) {
    if (with_target_only) names.push_back(dialect_.Quote(column.name));
  }
  return names;
}

std::vector<std::string> SqlFragments::ListKeyExpressions(const std::string& row) const {
  std::vector<std::string> parts;
  for (const size_t column : binding_.schema().key) {
    const Type& type = binding_.columns[column].type;
    parts.push_back(MakeComparable(column, QualifyColumn(row, column)));
    if (dialect_.NeedsExactMatch(binding_.load_columns[column].source->type, type))
      parts.push_back(dialect_.BuildFingerprint({{parts.back(), &type}})[0]);
  }
  return parts;
}

std::string SqlFragments::BindValue(size_t column, Cell cell, Statement& statement) const {
  statement.parameters.emplace_back(binding_.load_columns[column], cell);
  return dialect_.FormatPlaceholder(statement.parameters.size());
}

std::string SqlFragments::BindTypedValue(size_t column, Cell cell, Statement& statement) const {
  std::string parameter = BindValue(column, cell, statement);
  if (!dialect_.features().casts_parameters) return parameter;
  return fmt::format("CAST({} AS {})", parameter, binding_.columns[column].type.native);
}

std::string SqlFragments::MakeComparable(size_t column, const std::string& value) const {
  const Type& type = binding_.columns[column].type;
  if (type.kind != TypeKind::kFloat || dialect_.features().nan_equals_itself) return value;
  return dialect_.BuildFingerprint({{value, &type}})[0];
}

std::string SqlFragments::BuildEquality(size_t column, const std::string& left,
                                        const std::string& right) const {
  const Type& type = binding_.columns[column].type;
  if (binding_.columns[column].has_alternate_formats)
    return fmt::format("{} IN ({})", left, dialect_.ListAlternateFormats(right));
  if (!dialect_.NeedsExactMatch(binding_.load_columns[column].source->type, type))
    return MakeComparable(column, left) + " = " + MakeComparable(column, right);
  return fmt::format("{} = {} AND {} = {}", left, right,
                     dialect_.BuildFingerprint({{left, &type}})[0],
                     dialect_.BuildFingerprint({{right, &type}})[0]);
}

std::string SqlFragments::BuildKeyEquality(const std::string& left,
                                           const std::string& right) const {
  const auto compare = [&](size_t column) {
    return BuildEquality(column, QualifyColumn(left, column), QualifyColumn(right, column));
  };
  return Join(MapToVector(binding_.schema().key, compare), " AND ");
}

std::string SqlFragments::BuildInsertPrefix(const std::string& table, bool with_target_only) const {
  const bool identity = binding_.traits.always_identity ||
                        (with_target_only && std::ranges::any_of(binding_.target_only_columns,
                                                                 &TargetColumn::always_identity));
  return dialect_.BuildInsertPrefix(table, Join(ListInsertColumns(with_target_only)),
                                    identity && table == binding_.table);
}

std::string SqlFragments::BuildInsertSelect(const std::string& rows, const std::string& filter,
                                            bool with_target_only) const {
  return fmt::format("{} SELECT {} FROM {} s WHERE {}",
                     BuildInsertPrefix(binding_.table, with_target_only),
                     Join(ListInsertColumns(with_target_only)), rows, filter);
}

std::string SqlFragments::BuildUpdate(std::vector<std::string> assignments) const {
  return dialect_.BuildUpdate({rows_, "t"}, SuppressAutoUpdates(std::move(assignments)));
}

std::string SqlFragments::BuildUpdateFrom(std::vector<std::string> assignments,
                                          const std::string& rows,
                                          const std::string& condition) const {
  return dialect_.BuildUpdateFrom({rows_, "t"}, SuppressAutoUpdates(std::move(assignments)),
                                  {rows, "s"}, condition);
}

std::string SqlFragments::BuildDeleteMatching(const std::string& rows, const std::string& condition,
                                              bool unique_match) const {
  if (dialect_.features().delete_using)
    return dialect_.BuildDeleteUsing(rows_, rows, condition, unique_match);
  // Uses IN, because EXISTS would scan the table.
  const auto qualify = [&](size_t column) { return QualifyColumn("t", column); };
  const std::string key = Join(binding_.keyless() ? dialect_.GetRowAddressColumns()
                                                  : MapToVector(binding_.schema().key, qualify));
  return fmt::format("DELETE FROM {0} AS t WHERE ({1}) IN (SELECT {1} FROM {2} s, {0} t WHERE {3})",
                     rows_, key, rows, condition);
}

std::vector<size_t> SqlFragments::ListSignedZeroColumns() const {
  std::vector<size_t> columns;
  if (!dialect_.features().skips_equal_updates || binding_.keyless()) return columns;
  for (size_t index = 0; index < binding_.schema().columns.size(); ++index) {
    const TargetColumn& column = binding_.columns[index];
    if (column.type.kind == TypeKind::kFloat && !column.generated && !binding_.IsKeyColumn(index))
      columns.push_back(index);
  }
  return columns;
}

std::string SqlFragments::BuildZeroReset(const std::string& rows,
                                         const std::string& condition) const {
  std::map<std::string, std::string> new_values;  // By quoted column name.
  std::vector<std::string> zero_tests;
  std::vector<std::string> sign_tests;
  for (const size_t column : ListSignedZeroColumns()) {
    const std::string& name = names_[column];
    zero_tests.push_back(fmt::format("s.{} = 0", name));
    sign_tests.push_back(
        fmt::format("(s.{0} = 0 AND t.{0} = 0 AND signbit(s.{0}) <> signbit(t.{0}))", name));
    new_values[name] = fmt::format("CASE WHEN {} THEN 1 ELSE t.{} END", sign_tests.back(), name);
  }
  if (new_values.empty()) return {};
  // The tests on `s` alone spare the join if no new value is zero.
  const std::string filter = fmt::format("{} AND ({}) AND ({})", condition,
                                         Join(zero_tests, " OR "), Join(sign_tests, " OR "));
  // The row must be reinserted. DuckDB would skip an in-place update again when it replays its WAL,
  // which has only the final value.
  if (!binding_.traits.key_enforced && !binding_.schema().HasColumn("rowid"))
    return BuildReinsertion(binding_, dialect_, rows, filter, new_values);
  // Assigning an indexed column makes DuckDB do that.
  std::vector<std::string> assignments{
      fmt::format("{0} = t.{0}", names_[binding_.schema().key[0]])};
  for (const auto& [name, value] : new_values)
    assignments.push_back(fmt::format("{} = {}", name, value));
  return dialect_.BuildUpdateFrom({rows_, "t"}, assignments, {rows, "s"}, filter);
}

std::vector<std::string> SqlFragments::SuppressAutoUpdates(
    std::vector<std::string> assignments) const {
  for (size_t column = 0; column < names_.size(); ++column) {
    const auto assigns_column = [&](const std::string& sql) {
      return sql.starts_with(names_[column] + " = ");
    };
    if (binding_.columns[column].auto_updated && std::ranges::none_of(assignments, assigns_column))
      assignments.push_back(fmt::format("{0} = t.{0}", names_[column]));
  }
  return assignments;
}

std::vector<std::string> SqlFragments::BuildDefaultAssignments() const {
  return MapToVector(binding_.target_only_columns, [&](const TargetColumn& column) {
    return dialect_.Quote(column.name) + " = " + column.default_sql;
  });
}

std::vector<std::string> SqlFragments::BuildTargetOnlyAssignments(const std::string& row) const {
  return MapToVector(binding_.target_only_columns, [&](const TargetColumn& column) {
    return fmt::format("{0} = {1}.{0}", dialect_.Quote(column.name), row);
  });
}

std::vector<std::string> SqlFragments::BuildMetadataAssignments(
    const std::function<std::string(MetadataColumn, size_t)>& get_value) const {
  return MapToVector(binding_.metadata_columns, [&](MetadataColumn metadata_column) {
    const size_t column = binding_.GetColumnIndex(metadata_column);
    return names_[column] + " = " + get_value(metadata_column, column);
  });
}

std::string SqlFragments::MatchSoftDeleted(const std::string& row) const {
  if (!binding_.soft_deletes()) return dialect_.features().false_condition;
  return dialect_.BuildIsTrue(
      QualifyColumn(row, binding_.GetColumnIndex(MetadataColumn::kDeleted)));
}

std::string SqlFragments::MatchLive(const std::string& row) const {
  return binding_.soft_deletes() ? "NOT (" + MatchSoftDeleted(row) + ")" : kTrueCondition;
}

SqlFragments::FullRowComparison SqlFragments::MakeFullRowComparison(
    const std::function<std::string(size_t)>& value) const {
  const TableSchema& schema = binding_.schema();
  const auto get_normalized = [&](size_t column) {
    return binding_.columns[column].has_alternate_formats ? dialect_.NormalizeFormat(value(column))
                                                          : value(column);
  };
  std::vector<TypedSql> values;
  values.reserve(schema.columns.size());
  for (size_t column = 0; column < schema.columns.size(); ++column) {
    values.push_back({get_normalized(column), &binding_.columns[column].type});
  }
  FullRowComparison comparison{.parts = dialect_.BuildFingerprint(values)};
  comparison.operators.assign(comparison.parts.size(), dialect_.features().fingerprint_equals);
  // A deferrable key does not identify a row, but its index speeds up the lookup.
  for (const size_t column : schema.primary_key) {
    comparison.parts.push_back(get_normalized(column));
    comparison.operators.emplace_back("=");
  }
  return comparison;
}

std::string SqlFragments::FullRowComparison::BuildEquality(const FullRowComparison& other) const {
  std::vector<std::string> conditions;
  conditions.reserve(parts.size());
  for (size_t part = 0; part < parts.size(); ++part)
    conditions.push_back(fmt::format("{} {} {}", parts[part], operators[part], other.parts[part]));
  return Join(conditions, " AND ");
}

std::string SqlFragments::BuildDependentRowQuery(const ForeignKey& key,
                                                 const std::string& filter) const {
  const bool may_be_itself = key.child == key.parent && !binding_.keyless();
  return BuildChildRowQuery(
      binding_.target, key, dialect_,
      may_be_itself ? fmt::format("{} AND NOT ({})", filter, BuildKeyEquality("c", "t")) : filter);
}

std::string NormalizeKeyText(const CascadeRule::ColumnPair& part, std::string text) {
  if (part.ignores_padding) text = "rtrim(" + text + ")";
  return part.ignores_case ? "lower(" + text + ")" : text;
}

std::string BuildChildRowQuery(const TargetTable& table, const ForeignKey& key,
                               const Dialect& dialect, const std::string& filter) {
  std::vector<std::string> conditions;
  for (const auto& [child, parent] : std::views::zip(key.columns, key.parent_columns))
    conditions.push_back(fmt::format("c.{} = t.{}", dialect.Quote(child), dialect.Quote(parent)));
  return dialect.LimitRows(
      fmt::format("SELECT 1 FROM {} t JOIN {} c ON {} WHERE {}", table.own_rows,
                  dialect.QuoteTable(key.child), Join(conditions, " AND "), filter),
      1);
}

std::string FormatKeyValues(const TableSchema& schema, std::span<const std::string> values) {
  std::vector<std::string> key = schema.GetColumnNames(schema.key);
  for (size_t part = 0; part < key.size(); ++part) key[part] += "=" + values[part];
  return Join(key, " ");
}

Error MakeConflictError(const TableBinding& binding, std::string message, std::string hint,
                        std::string key) {
  return {ErrorKind::kRow,
          {.message = std::move(message),
           .location = {.table = binding.GetSourceName(), .key = std::move(key)},
           .hint = std::move(hint),
           .conflict = true}};
}

Error MakeStillReferencedError(const TableBinding& binding) {
  return MakeConflictError(
      binding, "deleting the row would cascade to target rows that still reference it",
      binding.mapping.streams_changes
          ? "resolve the rejects of the referencing rows, or delete those rows from the target"
          : "delete the referencing rows from the target first");
}

Error MakeGeneratedAlwaysError(const TableBinding& binding, std::string key) {
  return MakeConflictError(
      binding, "the update changes a GENERATED ALWAYS column, which the target does not allow",
      "alter the target's column with SET GENERATED BY DEFAULT", std::move(key));
}

Error MakeMissingRowError(const TableBinding& binding, std::string key) {
  return MakeConflictError(
      binding,
      "the row is missing from the target, and its update does not contain all column values",
      MakeReloadHint(binding.schema().name), std::move(key));
}

}  // namespace tailrace::sql
