#include <fmt/format.h>

#include "common/bytes.h"
#include "common/strings.h"
#include "sql/dml/apply_statements.h"

namespace tailrace::sql {

std::vector<ApplyStatement> BuildMultisetDelete(const TableBinding& binding, const Dialect& dialect,
                                                const MultisetDifference& difference,
                                                RowCountCheck check, int64_t rows) {
  const SqlFragments sql(binding, dialect);
  SqlFragments::FullRowComparison comparison = sql.MakeFullRowComparison("t");
  if (std::string digest = dialect.BuildDigest(comparison.parts); !digest.empty())
    comparison = {{std::move(digest)}, {"="}};
  SqlFragments::FullRowComparison counted;
  std::vector<std::string> selected;
  for (const std::string& part : comparison.parts) {
    selected.push_back(fmt::format("{} AS f{}", part, selected.size()));
    counted.parts.push_back(fmt::format("s.f{}", counted.parts.size()));
  }
  // The subtrahend's distinct rows `s`, with their `copies`.
  const std::string counts =
      fmt::format("(SELECT {}, count(*) AS copies FROM {} t WHERE {} GROUP BY {})", Join(selected),
                  difference.subtrahend, difference.subtrahend_filter, Join(comparison.parts));
  const std::string match = comparison.BuildEquality(counted);
  const std::string matched_rows = fmt::format("{} t JOIN {} s ON {} WHERE {}", difference.from,
                                               counts, match, difference.from_filter);
  // Numbers the duplicates of a row, oldest first.
  const std::string order =
      binding.HasMetadataColumn(MetadataColumn::kVersion)
          ? fmt::format("coalesce(t.{}, -1)",
                        sql.quoted_name(binding.GetColumnIndex(MetadataColumn::kVersion)))
          : "s.copies";
  const std::string row_number =
      fmt::format("row_number() OVER (PARTITION BY {} ORDER BY {})", Join(counted.parts), order);

  if (!dialect.features().row_address.empty()) {
    const std::vector<std::string> address = dialect.GetRowAddressColumns();
    std::vector<std::string> aliases;
    std::vector<std::string> aliased;
    for (const std::string& part : address) {
      aliases.push_back(fmt::format("a{}", aliases.size()));
      aliased.push_back(fmt::format("{} AS {}", part, aliases.back()));
    }
    const std::string condition = fmt::format(
        "({}) IN (SELECT {} FROM (SELECT {}, s.copies, {} AS nth FROM {}) d WHERE nth <= copies)",
        Join(address), Join(aliases), Join(aliased), row_number, matched_rows);
    return {{dialect.BuildDelete({difference.from, "t"}, condition), check, rows}};
  }

  // Without a row address duplicates are indistinguishable, so deletes all and reinserts the
  // surplus.
  std::vector<TypedSql> columns;
  for (const auto* group : {&binding.columns, &binding.target_only_columns}) {
    for (const TargetColumn& column : *group) {
      if (!column.generated) columns.push_back({dialect.Quote(column.name), &column.type});
    }
  }
  const std::vector<std::string> names = sql.ListInsertColumns(/*with_target_only=*/true);
  const std::string delete_flag = dialect.Quote("_tailrace_goes");
  const Type flag_type{.native = dialect.features().flag_type};
  columns.push_back({delete_flag, &flag_type});
  const std::string matches_table = dialect.QuoteTemporaryTable(
      fmt::format("_tailrace_duplicates_{:016x}", StableHash(FormatColumnDefinitions(columns))));
  return {
      {.create_table = dialect.BuildCreateTemporaryTable(matches_table, columns, {})},
      {fmt::format("INSERT INTO {} ({}, {}) SELECT t.{}, CASE WHEN {} <= s.copies THEN 'Y' ELSE "
                   "'N' END FROM {}",
                   matches_table, Join(names), delete_flag, Join(names, ", t."), row_number,
                   matched_rows)},
      {dialect.BuildDeleteUsing(difference.from, counts, match + " AND " + difference.from_filter,
                                /*unique_match=*/false)},
      {fmt::format("{} SELECT {} FROM {} WHERE {} = 'N'",
                   sql.BuildInsertPrefix(difference.from, /*with_target_only=*/true), Join(names),
                   matches_table, delete_flag)},
      {fmt::format("DELETE FROM {} WHERE {} = 'N'", matches_table, delete_flag)},
      {"DELETE FROM " + matches_table, check, rows}};
}

std::vector<ApplyStatement> BuildKeylessStatements(const StagingLayout& staging,
                                                   const StagedRows& staged, bool soft_deleted) {
  const StagingFragments fragments = staging.MakeFragments();
  const MultisetDifference difference{
      .from = staging.binding().target.own_rows,
      .from_filter = soft_deleted ? fragments.MatchSoftDeleted() : fragments.MatchLive(),
      .subtrahend = staging.table()};
  std::vector steps{MakeJoinHint(staging.binding(), staging.dialect())};
  steps.append_range(BuildMultisetDelete(
      staging.binding(), staging.dialect(), difference,
      soft_deleted ? RowCountCheck::kNone : RowCountCheck::kShouldMatch, staged.deletes));
  return steps;
}

}  // namespace tailrace::sql
