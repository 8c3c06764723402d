#include <fmt/format.h>

#include "common/strings.h"
#include "sql/dml/apply_statements.h"

namespace tailrace::sql {

// Every change is staged with a version, and a key change as a delete and an insert. Each key's old
// row is deleted, and the highest version determines its replacement. Versions are resolved in the
// staging table, because the target's unique index admits only one row per key.
std::vector<ApplyStatement> BuildVersionedStatements(const StagingLayout& staging) {
  const TableBinding& binding = staging.binding();
  const Dialect& dialect = staging.dialect();
  const StagingFragments sql = staging.MakeFragments();
  const std::string operation = dialect.Quote(staging.operation);
  const std::string& version = sql.quoted_name(binding.GetColumnIndex(MetadataColumn::kVersion));
  const std::string key = dialect.QuoteAll(binding.traits.key);
  const std::string partition = Join(sql.ListKeyExpressions("s"));
  const bool has_target_only = !binding.target_only_columns.empty();
  std::vector steps{MakeJoinHint(binding, dialect)};

  const std::string prior = dialect.Quote("_tailrace_prior");
  const auto count_drift = [&](char counted_operation, int existed) {
    return fmt::format(
        "count(CASE WHEN s.{0} = '{1}' AND CASE WHEN s.{2} <> 'D' OR (s.{2} IS NULL AND t.{3} IS "
        "NOT NULL AND {4}) THEN 1 ELSE 0 END = {5} THEN 1 END)",
        operation, counted_operation, prior, sql.quoted_name(binding.schema().key[0]),
        counted_operation == 'I' ? sql.MatchLive() : kTrueCondition, existed);
  };
  steps.push_back(
      {fmt::format(
           "SELECT {0}, {1}, {2} FROM (SELECT {3}, {4}, lag({4}) OVER (PARTITION BY {5} ORDER BY "
           "{6}, {4}) AS {7} FROM {8} s) s LEFT JOIN {9} t ON {10}",
           count_drift('I', 1), count_drift('U', 0), count_drift('D', 0), key, operation, partition,
           version, prior, staging.table(), binding.target.own_rows, sql.MatchNewKey()),
       RowCountCheck::kDrift});
  if (has_target_only) steps.push_back({staging.BuildTargetOnlyEnrichment()});

  // Deletes the old rows. A soft-deleted row keeps the values of its last version that is not a
  // delete.
  const std::string filter = binding.soft_deletes() ? operation + " <> 'D'" : kTrueCondition;
  const std::string keys = fmt::format("(SELECT {} FROM {} s WHERE {} GROUP BY {})", key,
                                       staging.table(), filter, partition);
  const bool merges = binding.plan.strategy.value == ApplyStrategy::kInsertMerge;
  steps.push_back(
      {merges && binding.has_merge
           ? fmt::format("MERGE INTO {} t USING {} s ON {} WHEN MATCHED THEN DELETE{}",
                         binding.target.own_rows, keys, sql.MatchNewKey(),
                         dialect.features().merge_terminator)
           : sql.BuildDeleteMatching(keys, sql.MatchNewKey(), /*unique_match=*/!merges)});

  // Inserts the latest versions.
  const std::string rank = dialect.Quote("_tailrace_age");
  const std::string inserts = dialect.Quote("_tailrace_inserts");
  const auto select_ranked = [&](const std::string& condition) {
    const std::string insert_count =
        fmt::format(", count(CASE WHEN {} = 'I' THEN 1 END) OVER (PARTITION BY {}) AS {}",
                    operation, partition, inserts);
    return fmt::format(
        "(SELECT s.*, row_number() OVER (PARTITION BY {} ORDER BY {} DESC, {} DESC) AS {}{} FROM "
        "{} s WHERE {})",
        partition, version, operation, rank, has_target_only ? insert_count : "", staging.table(),
        condition);
  };
  std::string latest = fmt::format("{} = 1 AND {} <> 'D'", rank, operation);
  if (has_target_only) {
    const std::string same_row =
        fmt::format("({} IS NOT NULL AND {} = 0)", staging.reinsert(), inserts);
    steps.push_back({sql.BuildInsertSelect(select_ranked(filter), latest + " AND " + same_row,
                                           /*with_target_only=*/true)});
    latest += " AND NOT " + same_row;
  }
  steps.push_back({sql.BuildInsertSelect(select_ranked(filter), latest)});
  if (!binding.soft_deletes()) return steps;

  const auto get_value = [&](MetadataColumn, size_t column) {
    return sql.QualifyColumn("s", column);
  };
  steps.push_back({sql.BuildUpdateFrom(
      sql.BuildMetadataAssignments(get_value), select_ranked(kTrueCondition),
      fmt::format("{} AND s.{} = 1 AND {}", sql.MatchNewKey(), rank, sql.MatchOperation('D')))});
  return steps;
}

}  // namespace tailrace::sql
