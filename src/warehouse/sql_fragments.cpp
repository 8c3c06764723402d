#include "warehouse/sql_fragments.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::warehouse {

std::string OperationFragments::SelectStagedRows(const std::string& fence) const {
  return fmt::format("(SELECT * FROM {} WHERE {} BETWEEN {} AND {}{}{})", staged_.staging,
                     dialect_.Quote(layout_.row_number), staged_.first_row, staged_.end_row - 1,
                     fence.empty() ? "" : " AND ", fence);
}

std::string OperationFragments::SelectDistinctRows(const std::string& rows, bool last,
                                                   const std::string& counted) const {
  std::string order = QualifyName("s", layout_.row_number) + (last ? " DESC" : "");
  if (staged_.action == StagedOperation::Action::kVersions)
    order = fmt::format("{} DESC, {}",
                        QualifyColumn("s", binding_.GetColumnIndex(sql::MetadataColumn::kVersion)),
                        order);
  return fmt::format(
      "(SELECT * FROM (SELECT s.*, row_number() OVER (PARTITION BY {0} ORDER BY {1}) AS {2}, "
      "count(CASE WHEN {3} THEN 1 END) OVER (PARTITION BY {0}) AS {4} FROM {5} AS s) AS s "
      "WHERE s.{2} = 1)",
      Join(ListIdentityExpressions("s")), order, dialect_.Quote(layout_.rank), counted,
      dialect_.Quote(layout_.row_count), rows);
}

std::string OperationFragments::SelectMatchCounts(const std::string& distinct_rows) const {
  return fmt::format(
      "(SELECT {0}, {1}, count(*) AS {2} FROM {3} AS t JOIN {4} AS s ON {5} GROUP BY {0}, {1})",
      QualifyName("s", layout_.row_number), QualifyName("s", layout_.row_count),
      dialect_.Quote(layout_.found), binding_.table, distinct_rows, MatchIdentity());
}

std::string OperationFragments::MatchKeyRange(const std::string& row) const {
  return staged_.range.BuildCondition(QualifyColumn(row, binding_.schema().key[0]), dialect_);
}

std::string OperationFragments::AddKeyRange(const std::string& condition,
                                            const std::string& row) const {
  const std::string range = MatchKeyRange(row);
  return range.empty() ? condition : condition + " AND " + range;
}

std::string OperationFragments::MatchJoinedRow(const std::string& row) const {
  return QualifyColumn(row, binding_.schema().key[0]) + " IS NOT NULL";
}

std::vector<std::string> OperationFragments::ListIdentityExpressions(const std::string& row) const {
  if (!binding_.keyless()) return ListKeyExpressions(row);
  std::vector<sql::TypedSql> values;
  for (size_t column = 0; column < binding_.schema().columns.size(); ++column) {
    if (!binding_.columns[column].generated)
      values.push_back({QualifyColumn(row, column), &binding_.columns[column].type});
  }
  if (binding_.soft_deletes())
    values.push_back({MatchSoftDeleted(row),
                      &sql::GetMetadataColumnDefinition(sql::MetadataColumn::kDeleted).type});
  return dialect_.BuildFingerprint(values);
}

std::string OperationFragments::MatchIdentity() const {
  std::vector<std::string> conditions = ListIdentityExpressions("t");
  const std::vector<std::string> others = ListIdentityExpressions("s");
  for (size_t index = 0; index < others.size(); ++index) {
    conditions[index] = fmt::format("({} {} {})", conditions[index],
                                    dialect_.features().fingerprint_equals, others[index]);
  }
  return Join(conditions, " AND ");
}

}  // namespace tailrace::warehouse
