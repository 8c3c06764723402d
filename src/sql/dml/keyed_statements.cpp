#include <fmt/format.h>

#include "common/strings.h"
#include "sql/dml/apply_statements.h"

namespace tailrace::sql {
namespace {

// Builds the apply statements for a table with a key. `staged` reinserts every update: enrich,
// delete by old key, insert. `merge` reinserts only updates that change the key, since a unique
// index would reject two rows swapping keys in place.
class KeyedStatementBuilder : StagingFragments {
 public:
  KeyedStatementBuilder(const StagingLayout& staging, const StagedRows& staged, bool guard_cascades)
      : StagingFragments(staging.MakeFragments(staged.absent)), staging_(staging), staged_(staged) {
    steps_.push_back(MakeJoinHint(binding_, dialect_));
    if (!guard_cascades || staged_.deletes == 0) return;
    for (const ForeignKey& key : binding_.cascades) {
      const auto is_deleted = [&](const char* row) {
        return fmt::format("EXISTS (SELECT 1 FROM {} s WHERE {} AND {})", staging_.table(),
                           MatchOldKey(row), MatchOperation('D'));
      };
      const std::string unless = key.child == key.parent ? " AND NOT " + is_deleted("c") : "";
      steps_.push_back(
          {BuildDependentRowQuery(key, is_deleted("t") + unless), RowCountCheck::kDependents});
    }
  }

  std::vector<ApplyStatement> BuildOptimistic() && {
    if (staged_.reinserts > 0) AddEnrichment(RowCountCheck::kMustMatch);
    const bool merges = binding_.has_merge && staged_.in_place > 0 && !BuildAssignments().empty();
    const int64_t deletes =
        merges && staged_.reinserts == 0 ? 0 : staged_.deletes + staged_.reinserts;
    if (deletes > 0) AddDeleteByOldKey(RowCountCheck::kMustMatch);
    if (merges) {
      AddMerge(deletes == 0 ? staged_.deletes : 0);
    } else if (staged_.in_place > 0) {
      AddUpdate(MatchInPlaceUpdate() + MatchUnchangedIdentity(), RowCountCheck::kMustMatch);
    }
    AddSoftDeletedConflictCleanup();
    if (staged_.reinserts > 0) AddInsert(MatchReinserted(), /*with_target_only=*/true);
    if (staged_.inserts > 0) AddInsert(MatchOperation('I'));
    return std::move(steps_);
  }

  std::vector<ApplyStatement> BuildIdempotent() && {
    AddMissingRowHandling();
    AddEnrichment(RowCountCheck::kNone);
    AddDeleteByOldKey(RowCountCheck::kNone);
    AddSoftDeletedConflictCleanup();
    if (staged_.merges) {
      AddUpdate(MatchInPlaceUpdate(), RowCountCheck::kNone);
      AddUpdate(MatchOperation('I'), RowCountCheck::kKeyConflict);
    }
    AddDelete(MatchNewKey(), staged_.merges ? MatchReinserted() : MatchInsertedOrReinserted(),
              RowCountCheck::kKeyConflict);
    AddInsert(MatchReinserted(), /*with_target_only=*/true);
    AddInsert(MatchOperation('I') + " AND " + MatchMissingRow(MatchNewKey()));
    return std::move(steps_);
  }

 private:
  void AddMissingRowHandling() {
    std::string deleted = MatchOperation('D');
    if (binding_.soft_deletes() && staged_.HasAbsentValues()) {
      deleted =
          fmt::format("({} OR ({} AND {}))", deleted, MatchSoftDeleted("s"), MatchAnyAbsent());
    }
    steps_.push_back({dialect_.BuildDelete({staging_.table(), "s"},
                                           deleted + " AND " + MatchMissingRow(MatchOldKey())),
                      RowCountCheck::kDiscarded});
    const std::string missing = MatchOperation('U') + " AND " + MatchMissingRow(MatchOldKey());
    if (staged_.HasAbsentValues()) {
      const auto key = MapToVector(staging_.old_key, [&](const std::string& name) {
        return fmt::format("CAST({} AS {})", QualifyName("s", name),
                           dialect_.features().cast_text_type);
      });
      const std::string sql = fmt::format("SELECT {} FROM {} s WHERE {} AND {}", Join(key),
                                          staging_.table(), MatchAnyAbsent(), missing);
      steps_.push_back({dialect_.LimitRows(sql, 1), RowCountCheck::kUnrepairable});
    }
    steps_.push_back({dialect_.BuildUpdate({staging_.table(), "s"},
                                           {dialect_.Quote(staging_.operation) + " = 'I'",
                                            staging_.reinsert() + " = NULL"}) +
                          " WHERE " + missing,
                      RowCountCheck::kMissing});
  }

  // Copies absent and target-only values into the staging table before the old row is deleted.
  void AddEnrichment(RowCountCheck count) {
    const bool enriches_all = !binding_.target_only_columns.empty();
    if (!enriches_all && staged_.partial_reinserts == 0) return;
    std::vector<std::string> assignments;
    for (size_t column = 0; column < binding_.columns.size(); ++column) {
      if (staged_.absent[column])
        assignments.push_back(quoted_name(column) + " = " + BuildLatestValue("t", column));
    }
    assignments.append_range(BuildTargetOnlyAssignments("t"));
    steps_.push_back(
        {dialect_.BuildUpdateFrom({staging_.table(), "s"}, assignments, {rows_, "t"},
                                  MatchOldKey() + " AND " + MatchReinserted() +
                                      (enriches_all ? "" : " AND " + MatchAnyAbsent())),
         count, enriches_all ? staged_.reinserts : staged_.partial_reinserts});
  }

  void AddDeleteByOldKey(RowCountCheck count) {
    const std::string filter = fmt::format("({} OR {})", MatchOperation('D'), MatchReinserted());
    if (!binding_.soft_deletes()) return AddDelete(MatchOldKey(), filter, count);
    // Several staged rows may have the same old key. The row count is then meaningless, and DuckDB
    // fails if a join deletes one row twice.
    steps_.push_back({BuildDeleteMatching(staging_.table(), MatchOldKey() + " AND " + filter,
                                          /*unique_match=*/false)});
  }

  void AddSoftDeletedConflictCleanup() {
    if (!binding_.soft_deletes() || staged_.inserts + staged_.reinserts == 0) return;
    AddDelete(MatchNewKey(), MatchInsertedOrReinserted() + " AND " + MatchSoftDeleted(),
              RowCountCheck::kNone);
  }

  void AddDelete(const std::string& join, const std::string& filter, RowCountCheck count) {
    steps_.push_back(
        {BuildDeleteMatching(staging_.table(), join + " AND " + filter, /*unique_match=*/true),
         count, staged_.deletes + staged_.reinserts});
  }

  void AddMerge(int64_t deletes) {
    const std::string filter = MatchInPlaceUpdate() + MatchUnchangedIdentity();
    steps_.push_back({BuildZeroReset(staging_.table(), MatchOldKey() + " AND " + filter)});
    std::string sql =
        fmt::format("MERGE INTO {} t USING {} s ON {}", rows_, staging_.table(), MatchOldKey());
    if (deletes > 0) sql += fmt::format(" WHEN MATCHED AND {} THEN DELETE", MatchOperation('D'));
    sql +=
        fmt::format(" WHEN MATCHED AND {} THEN UPDATE SET {}{}", filter,
                    Join(BuildAssignments(/*partial=*/true)), dialect_.features().merge_terminator);
    steps_.push_back({sql, RowCountCheck::kMustMatch, staged_.in_place + deletes});
  }

  void AddUpdate(const std::string& filter, RowCountCheck count) {
    const std::vector<std::string> assignments = BuildAssignments(/*partial=*/true);
    const std::string condition = MatchNewKey() + " AND " + filter;
    steps_.push_back({BuildZeroReset(staging_.table(), condition)});
    // With no column to assign, a no-op update of the staging table still counts the rows.
    steps_.push_back(
        {assignments.empty()
             ? dialect_.BuildUpdateFrom({staging_.table(), "s"}, {staging_.reinsert() + " = NULL"},
                                        {rows_, "t"}, condition)
             : BuildUpdateFrom(assignments, staging_.table(), condition),
         count, staged_.in_place});
  }

  void AddInsert(const std::string& filter, bool with_target_only = false) {
    steps_.push_back({BuildInsertSelect(staging_.table(), filter, with_target_only)});
  }

  // Returns " AND ..." conditions that the GENERATED ALWAYS columns already have their new values.
  [[nodiscard]] std::string MatchUnchangedIdentity() const {
    std::string conditions;
    for (size_t column = 0; column < binding_.columns.size(); ++column) {
      if (binding_.IsKeyColumn(column) || !binding_.columns[column].always_identity) continue;
      conditions += fmt::format(" AND (t.{0} = s.{0}{1})", quoted_name(column),
                                staged_.absent[column] ? " OR " + MatchAbsentValue(column) : "");
    }
    return conditions;
  }

  [[nodiscard]] std::string MatchMissingRow(const std::string& join) const {
    return fmt::format("NOT EXISTS (SELECT 1 FROM {} t WHERE {})", rows_, join);
  }

  [[nodiscard]] std::string MatchReinserted() const {
    return fmt::format("s.{} = 'Y'", staging_.reinsert());
  }
  [[nodiscard]] std::string MatchInsertedOrReinserted() const {
    return fmt::format("({} OR {})", MatchOperation('I'), MatchReinserted());
  }
  [[nodiscard]] std::string MatchInPlaceUpdate() const {
    return fmt::format("{} AND s.{} IS NULL", MatchOperation('U'), staging_.reinsert());
  }

  const StagingLayout& staging_;
  const StagedRows& staged_;
  std::vector<ApplyStatement> steps_;
};

}  // namespace

std::vector<ApplyStatement> BuildKeyedStatements(const StagingLayout& staging,
                                                 const StagedRows& staged, bool idempotent,
                                                 bool guard_cascades) {
  KeyedStatementBuilder builder(staging, staged, guard_cascades);
  return idempotent ? std::move(builder).BuildIdempotent() : std::move(builder).BuildOptimistic();
}

}  // namespace tailrace::sql
