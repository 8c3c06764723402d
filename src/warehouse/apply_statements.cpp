#include "warehouse/apply_statements.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "warehouse/precheck.h"
#include "warehouse/sql_fragments.h"

namespace tailrace::warehouse {
namespace {

using Texts = std::vector<std::string>;

std::string BuildWhenClause(const char* match, const std::string& condition,
                            const std::string& action) {
  if (action.empty()) return "";
  return fmt::format(" WHEN {}{}{} THEN {}", match, condition.empty() ? "" : " AND ", condition,
                     action);
}

std::string BuildUpdateAction(Texts assignments, const Texts& more = {}) {
  assignments.append_range(more);
  return assignments.empty() ? "" : "UPDATE SET " + Join(assignments);
}

class ApplyStatementBuilder : OperationFragments {
 public:
  ApplyStatementBuilder(const StagedOperation& staged, const StatementFencing* fencing,
                        std::vector<ApplyStatement>& steps)
      : OperationFragments(staged), fencing_(fencing), steps_(steps) {
    for (size_t column = 0; column < binding_.columns.size(); ++column) {
      if (!binding_.columns[column].generated) written_columns_.push_back(column);
    }
  }

  void Build() {
    using enum StagedOperation::Action;
    if (staged_.action == kReplace) return ReplaceRows();
    const std::string violations_sql = BuildViolationsSql(staged_, /*cleared=*/false, BuildFence());
    if (!staged_.validated && !violations_sql.empty())
      AddStatement(violations_sql, DescribeViolation(staged_));
    if (staged_.action == kClear) {
      AddStatement(
          fmt::format("DELETE FROM {} WHERE {}", binding_.table, fencing_ ? BuildFence() : "TRUE"));
    } else if (staged_.action == kSoftDelete || staged_.action == kSet) {
      SetColumns();
    } else if (staged_.keyless() && staged_.action == kMatchRows && staged_.deletes == 0) {
      InsertUnmatchedRows();
    } else if (staged_.keyless()) {
      ApplyKeylessChanges();
    } else if (staged_.action == kAdd) {
      AddInsert(SelectFencedRows());
    } else if (staged_.action == kMatchRows) {
      MergeByKey();
    } else if (staged_.action == kVersions) {
      DeleteKeys(binding_.plan.strategy.value == ApplyStrategy::kInsertMerge);
      AddInsert(SelectDistinctRows(SelectFencedRows(), /*last=*/true));
    } else if (binding_.plan.strategy.value == ApplyStrategy::kStaged && !NeedsOldRows()) {
      DeleteKeys(/*by_merge=*/false);
      AddInsert(SelectFencedRows());
    } else {
      MergeChanges();
    }
  }

 private:
  void AddStatement(std::string sql, std::string failure = "") {
    steps_.push_back({std::move(sql), staged_.source->name.ToString(), std::move(failure)});
  }

  void AddMerge(const std::string& rows, const std::string& condition,
                const std::string& when_clauses) {
    if (when_clauses.empty()) return;
    AddStatement(fmt::format("MERGE INTO {} AS t USING {} AS s ON {}{}", binding_.table, rows,
                             condition, when_clauses));
  }

  // Both methods apply to the next statement to be added.
  [[nodiscard]] std::string BuildFence() const {
    return fencing_ ? fencing_->fence(steps_.size()) : "";
  }
  [[nodiscard]] std::string SelectFencedRows() const { return SelectStagedRows(BuildFence()); }

  // Stores the result of `query` in a table when fencing, since a retry must see the result from
  // before the target table changed.
  std::string MaterializeQuery(const std::string& query) {
    if (fencing_ == nullptr) return "(" + query + ")";
    const std::string table = dialect_.QuoteTable(fencing_->new_table(binding_.mapping.target));
    AddStatement(fmt::format("CREATE TABLE IF NOT EXISTS {} AS {}", table, query));
    return fmt::format("(SELECT * FROM {} WHERE {})", table, BuildFence());
  }

  [[nodiscard]] bool NeedsOldRows() const {
    return !binding_.target_only_columns.empty() || std::ranges::contains(staged_.columns, true);
  }

  void SetColumns() {
    const bool soft_deletes = staged_.action == StagedOperation::Action::kSoftDelete;
    Texts assignments;
    for (const size_t column : written_columns_) {
      if (soft_deletes ? column >= binding_.schema().columns.size() : staged_.columns[column])
        assignments.push_back(quoted_name(column) + " = " + QualifyColumn("s", column));
    }
    AddMerge(SelectFencedRows(), soft_deletes ? "NOT " + MatchSoftDeleted("t") : "TRUE",
             BuildWhenClause("MATCHED", "", BuildUpdateAction(assignments)));
  }

  void DeleteKeys(bool by_merge) {
    // Not every warehouse lets a DELETE nest the fence's query.
    if (by_merge || fencing_ != nullptr) {
      return AddMerge(SelectDistinctRows(SelectFencedRows(), /*last=*/true), MatchNewKeyInRange(),
                      BuildWhenClause("MATCHED", "", "DELETE"));
    }
    const std::string range = MatchKeyRange("t");
    AddStatement(fmt::format(
        "DELETE FROM {} AS t WHERE {}{}EXISTS (SELECT 1 FROM {} AS s WHERE {})", binding_.table,
        range, range.empty() ? "" : " AND ", SelectFencedRows(), MatchNewKey()));
  }

  void AddInsert(const std::string& rows) {
    if (fencing_ != nullptr)
      return AddMerge(
          rows, MatchNewKeyInRange(),
          BuildWhenClause("NOT MATCHED", "NOT " + MatchOperation('D'), BuildInsertAction()));
    AddInsertSelect(rows + " AS s", "NOT " + MatchOperation('D'));
  }

  void AddInsertSelect(const std::string& from, const std::string& condition) {
    AddStatement(fmt::format("INSERT INTO {} ({}) SELECT {} FROM {} WHERE {}", binding_.table,
                             Join(ListInsertColumns(/*with_target_only=*/false)),
                             Join(ListColumnValues(/*with_target_only=*/false)), from, condition));
  }

  // One D row for each distinct key or row in the target deletes all existing rows. A retry
  // therefore deletes what the first attempt inserted.
  void ReplaceRows() {
    const Texts identity = ListIdentityExpressions("t");
    const std::string rows = fmt::format(
        "(SELECT * FROM (SELECT {} FROM (SELECT t.*, row_number() OVER (PARTITION BY {} ORDER BY "
        "{}) AS {} FROM {} AS t) AS t WHERE {} = 1 UNION ALL SELECT {} FROM {} AS s) AS s WHERE "
        "{})",
        BuildSelectList('D', "t"), Join(identity), identity[0], dialect_.Quote(layout_.rank),
        binding_.table, QualifyName("t", layout_.rank), BuildSelectList('I', "s"),
        SelectStagedRows(), BuildFence());
    AddMerge(rows, MatchOperation('D') + " AND " + MatchIdentity(),
             BuildWhenClause("MATCHED", "", "DELETE") +
                 BuildWhenClause("NOT MATCHED", MatchOperation('I'), BuildInsertAction()));
  }

  // Gives the same result as applying the rows one at a time.
  void MergeByKey() {
    const LoadMode load_mode = binding_.mapping.load_mode;
    std::string matched =
        BuildUpdateAction(BuildAssignments(),
                          load_mode == LoadMode::kOverwrite ? BuildDefaultAssignments() : Texts());
    if (load_mode == LoadMode::kInsert) matched.clear();
    if (load_mode == LoadMode::kDelete) matched = "DELETE";
    AddMerge(
        SelectDistinctRows(SelectFencedRows(), /*last=*/load_mode != LoadMode::kInsert),
        MatchNewKeyInRange(),
        BuildWhenClause("MATCHED", "", matched) +
            BuildWhenClause("NOT MATCHED", "", InsertsRows(load_mode) ? BuildInsertAction() : ""));
  }

  void MergeChanges() {
    const std::string delete_clause =
        BuildWhenClause("MATCHED", MatchOperation('D'), staged_.deletes > 0 ? "DELETE" : "");
    const bool has_target_only = !binding_.target_only_columns.empty();
    const std::string reset_action =
        has_target_only ? BuildUpdateAction(BuildAssignments(), BuildDefaultAssignments()) : "";
    if (!staged_.has_key_updates || !NeedsOldRows()) {
      return AddMerge(
          SelectFencedRows(), MatchNewKeyInRange(),
          delete_clause + BuildWhenClause("MATCHED", MatchOperation('I'), reset_action) +
              BuildWhenClause("MATCHED", "",
                              BuildUpdateAction(BuildAssignments(/*partial=*/true))) +
              BuildWhenClause("NOT MATCHED",
                              fmt::format("NOT ({} OR {})", MatchOperation('D'), MatchAnyAbsent()),
                              BuildInsertAction()));
    }
    const std::string found = QualifyName("s", layout_.found);
    Texts kept;
    for (size_t index = 0; index < layout_.target_only_columns.size(); ++index)
      kept.push_back(QuoteTargetOnlyColumn(index) + " = " +
                     QualifyName("s", layout_.target_only_columns[index]));
    AddMerge(
        MaterializeQuery(BuildEnrichmentQuery()), MatchNewKeyInRange(),
        delete_clause + BuildWhenClause("MATCHED", "NOT " + found, reset_action) +
            BuildWhenClause("MATCHED", "", BuildUpdateAction(BuildAssignments(), kept)) +
            BuildWhenClause("NOT MATCHED", found + " AND NOT " + MatchOperation('D'),
                            has_target_only ? BuildInsertAction(/*with_target_only=*/true) : "") +
            BuildWhenClause("NOT MATCHED", "NOT " + MatchOperation('D'), BuildInsertAction()));
  }

  // Returns the staged rows with absent and target-only values taken from the rows at their old
  // keys.
  [[nodiscard]] std::string BuildEnrichmentQuery() const {
    Texts items{QualifyName("s", layout_.operation), AddAlias(MatchJoinedRow("o"), layout_.found)};
    for (const size_t column : written_columns_)
      items.push_back(AddAlias(BuildLatestValue("o", column), layout_.values[column]));
    for (size_t index = 0; index < layout_.target_only_columns.size(); ++index)
      items.push_back(
          AddAlias("o." + QuoteTargetOnlyColumn(index), layout_.target_only_columns[index]));
    return fmt::format("SELECT {} FROM {} AS s LEFT JOIN {} AS o ON {} WHERE {} OR NOT {}",
                       Join(items), SelectStagedRows(), binding_.table, MatchOldKeyInRange(),
                       MatchJoinedRow("o"), MatchAnyAbsent());
  }

  // Duplicate rows are indistinguishable, so all are deleted and the surplus is reinserted (K).
  // This also makes inserts idempotent.
  void ApplyKeylessChanges() {
    if (staged_.deletes == 0 && fencing_ == nullptr) return AddInsert(SelectFencedRows());
    const std::string distinct_rows =
        fmt::format("(SELECT * FROM {} AS s WHERE {})",
                    SelectDistinctRows(SelectStagedRows(), /*last=*/false, MatchOperation('D')),
                    fencing_ != nullptr ? "TRUE" : QualifyName("s", layout_.row_count) + " > 0");
    const std::string age =
        binding_.HasMetadataColumn(sql::MetadataColumn::kVersion)
            ? fmt::format(
                  "coalesce({}, 0)",
                  QualifyColumn("t", binding_.GetColumnIndex(sql::MetadataColumn::kVersion)))
            : QualifyName("s", layout_.row_number);
    const std::string rows = MaterializeQuery(fmt::format(
        "SELECT {} FROM (SELECT t.*, {}, row_number() OVER (PARTITION BY {} ORDER BY {}) AS {} "
        "FROM {} AS t JOIN {} AS s ON {}) AS t WHERE {} > {} "
        "UNION ALL SELECT {} FROM {} AS s UNION ALL SELECT {} FROM {} AS s WHERE {}",
        BuildSelectList('K', "t"), QualifyName("s", layout_.row_count),
        QualifyName("s", layout_.row_number), age, dialect_.Quote(layout_.rank), binding_.table,
        distinct_rows, MatchIdentity(), QualifyName("t", layout_.rank),
        QualifyName("t", layout_.row_count), BuildSelectList('D', "s"), distinct_rows,
        BuildSelectList('I', "s"), SelectStagedRows(), MatchOperation('I')));
    AddMerge(rows, MatchOperation('D') + " AND " + MatchIdentity(),
             BuildWhenClause("MATCHED", "", "DELETE") +
                 BuildWhenClause("NOT MATCHED", MatchOperation('K'),
                                 BuildInsertAction(/*with_target_only=*/true)) +
                 BuildWhenClause("NOT MATCHED", MatchOperation('I'), BuildInsertAction()));
  }

  [[nodiscard]] std::string BuildSelectList(char operation, const std::string& row) const {
    Texts items{AddAlias(fmt::format("'{}'", operation), layout_.operation)};
    for (const size_t column : written_columns_)
      items.push_back(AddAlias(QualifyColumn(row, column), layout_.values[column]));
    for (size_t index = 0; index < layout_.target_only_columns.size(); ++index)
      items.push_back(AddAlias(row == "t" ? "t." + QuoteTargetOnlyColumn(index) : "NULL",
                               layout_.target_only_columns[index]));
    return Join(items);
  }

  // Duplicate rows match one to one, and the unmatched staged rows are inserted.
  void InsertUnmatchedRows() {
    if (!InsertsRows(binding_.mapping.load_mode)) return;
    const std::string numbered = fmt::format(
        "(SELECT s.*, row_number() OVER (PARTITION BY {0} ORDER BY {1}) AS {2}, min({1}) OVER "
        "(PARTITION BY {0}) AS {3} FROM {4} AS s)",
        Join(ListIdentityExpressions("s")), QualifyName("s", layout_.row_number),
        dialect_.Quote(layout_.rank), dialect_.Quote(layout_.found), SelectFencedRows());
    AddInsertSelect(
        fmt::format("{} AS s LEFT JOIN {} AS duplicates ON {} = {}", numbered,
                    SelectMatchCounts(SelectDistinctRows(SelectStagedRows(), /*last=*/false)),
                    QualifyName("duplicates", layout_.row_number), QualifyName("s", layout_.found)),
        fmt::format("{} > coalesce({}, 0)", QualifyName("s", layout_.rank),
                    QualifyName("duplicates", layout_.found)));
  }

  [[nodiscard]] std::string BuildInsertAction(bool with_target_only = false) const {
    return fmt::format("INSERT ({}) VALUES ({})", Join(ListInsertColumns(with_target_only)),
                       Join(ListColumnValues(with_target_only)));
  }

  [[nodiscard]] Texts ListColumnValues(bool with_target_only) const {
    Texts values =
        MapToVector(written_columns_, [&](size_t column) { return QualifyColumn("s", column); });
    for (const std::string& name : layout_.target_only_columns) {
      if (with_target_only) values.push_back(QualifyName("s", name));
    }
    return values;
  }

  [[nodiscard]] std::string QuoteTargetOnlyColumn(size_t index) const {
    return dialect_.Quote(binding_.target_only_columns[index].name);
  }
  [[nodiscard]] std::string AddAlias(const std::string& sql, const std::string& name) const {
    return sql + " AS " + dialect_.Quote(name);
  }

  const StatementFencing* fencing_;
  std::vector<ApplyStatement>& steps_;
  std::vector<size_t> written_columns_;  // Excludes generated columns.
};

}  // namespace

void AppendApplyStatements(const StagedOperation& staged, const StatementFencing* fencing,
                           std::vector<ApplyStatement>& steps) {
  ApplyStatementBuilder(staged, fencing, steps).Build();
}

}  // namespace tailrace::warehouse
