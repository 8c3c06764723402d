#include "sql/dml/staging_schema.h"

#include <fmt/format.h>

#include "common/strings.h"
#include "sql/spi/type_name.h"

namespace tailrace::sql {

StagingSchema::StagingSchema(const TableBinding& binding, Limits limits)
    : flags(binding.columns.size()), max_name_bytes_(limits.max_name_bytes) {
  for (const auto* columns : {&binding.columns, &binding.target_only_columns}) {
    for (const TargetColumn& column : *columns) used_names_.insert(Lowercase(column.name));
  }
  values = MapToVector(binding.columns, [&](const TargetColumn& column) {
    const bool is_simple = IsSimpleIdentifier(column.name) && column.name.size() <= max_name_bytes_;
    return is_simple || !limits.needs_simple_names ? column.name : GenerateName("COLUMN");
  });
  operation = GenerateName("OPERATION");
  if (binding.keyless()) return;
  old_key = MapToVector(binding.schema().key,
                        [&](size_t column) { return GenerateName(values[column], "_OLD"); });
  if ((2 * values.size()) + binding.target_only_columns.size() + 2 > limits.max_columns) {
    packed_flags = GenerateName("COLUMNS", "_UP");
    return;
  }
  for (size_t column = 0; column < binding.schema().columns.size(); ++column) {
    if (!binding.IsKeyColumn(column)) flags[column] = GenerateName(values[column], "_UP");
  }
}

std::string StagingSchema::GenerateName(std::string_view base, const std::string& suffix) {
  for (int attempt = 1;; ++attempt) {
    const std::string full_suffix = attempt == 1 ? suffix : fmt::format("{}_{}", suffix, attempt);
    std::string name =
        std::string(TruncateUtf8(base, max_name_bytes_ - full_suffix.size())) + full_suffix;
    if (used_names_.insert(Lowercase(name)).second) return name;
  }
}

StagingFragments::StagingFragments(const TableBinding& binding, const Dialect& dialect,
                                   const StagingSchema& schema, std::vector<bool> absent)
    : SqlFragments(binding, dialect), schema_(schema), absent_(std::move(absent)) {
  staged_names_ =
      MapToVector(schema.values, [&](const std::string& name) { return dialect.Quote(name); });
}

std::string StagingFragments::MatchOperation(char operation) const {
  return fmt::format("{} = '{}'", QualifyName("s", schema_.operation), operation);
}

std::string StagingFragments::BuildFlagValue(size_t column) const {
  if (schema_.packed_flags.empty()) return QualifyName("s", schema_.flags[column]);
  return fmt::format("{}({}, {}, 1)", dialect_.features().substring,
                     QualifyName("s", schema_.packed_flags), column + 1);
}

std::string StagingFragments::MatchAbsentValue(size_t column) const {
  return dialect_.BuildFlagTest({BuildFlagValue(column)});
}

std::string StagingFragments::MatchAnyAbsent() const {
  std::vector<std::string> flags;
  for (size_t column = 0; column < absent_.size(); ++column) {
    if (absent_[column]) flags.push_back(BuildFlagValue(column));
  }
  return flags.empty() ? dialect_.features().false_condition
                       : "(" + dialect_.BuildFlagTest(flags) + ")";
}

std::string StagingFragments::MatchOldKey(const std::string& row) const {
  size_t part = 0;
  const auto compare = [&](size_t column) {
    return BuildEquality(column, QualifyColumn(row, column),
                         QualifyName("s", schema_.old_key[part++]));
  };
  return Join(MapToVector(binding_.schema().key, compare), " AND ");
}

std::string StagingFragments::BuildLatestValue(const std::string& old_row, size_t column) const {
  if (!absent_.at(column)) return QualifyColumn("s", column);
  return fmt::format("CASE WHEN {} THEN {} ELSE {} END", MatchAbsentValue(column),
                     QualifyColumn(old_row, column), QualifyColumn("s", column));
}

std::vector<std::string> StagingFragments::BuildAssignments(bool partial) const {
  std::vector<std::string> assignments;
  for (size_t index = 0; index < binding_.columns.size(); ++index) {
    const TargetColumn& column = binding_.columns[index];
    if (binding_.IsKeyColumn(index) || column.generated || column.always_identity) continue;
    assignments.push_back(names_[index] + " = " +
                          (partial ? BuildLatestValue("t", index) : QualifyColumn("s", index)));
  }
  return assignments;
}

}  // namespace tailrace::sql
