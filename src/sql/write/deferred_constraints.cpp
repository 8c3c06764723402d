#include "sql/write/deferred_constraints.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::sql {
namespace {

int64_t CountOrphans(const ForeignKey& key, const Dialect& dialect,
                     StatementBatch& statement_batch) {
  std::vector<std::string> not_null_tests;
  std::vector<std::string> join_conditions;
  for (const auto& [child, parent] : std::views::zip(key.columns, key.parent_columns)) {
    not_null_tests.push_back(fmt::format("c.{} IS NOT NULL", dialect.Quote(child)));
    join_conditions.push_back(
        fmt::format("p.{} = c.{}", dialect.Quote(parent), dialect.Quote(child)));
  }
  const TextRows found = statement_batch.Flush().Query(
      fmt::format("SELECT count(*) FROM {} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {} p WHERE {})",
                  dialect.QuoteTable(key.child), Join(not_null_tests, " AND "),
                  dialect.QuoteTable(key.parent), Join(join_conditions, " AND ")));
  return ParseIntegerOrZero(found[0][0]);
}

// Counts orphan rows before and after, since the engine validates nothing when checks are
// re-enabled.
void RunWithChecksDisabled(const std::vector<Statement>& statements,
                           const std::vector<ForeignKey>& keys, const Dialect& dialect,
                           StatementBatch& statement_batch) {
  const auto count_orphans = [&](const ForeignKey& key) {
    return CountOrphans(key, dialect, statement_batch);
  };
  const std::vector<int64_t> orphans = MapToVector(keys, count_orphans);
  statement_batch.Add({dialect.features().disable_constraints});
  for (const Statement& statement : statements) statement_batch.Add(statement);
  try {
    statement_batch.Flush();
  } catch (const Error& error) {
    if (error.is_table_scoped())
      statement_batch.Flush().Query(dialect.features().enable_constraints);
    throw;
  }
  statement_batch.Add({dialect.features().enable_constraints});
  for (const auto& [key, initial_count] : std::views::zip(keys, orphans)) {
    if (count_orphans(key) <= initial_count) continue;
    throw Error(ErrorKind::kRow,
                {.message = fmt::format("a row of {} would reference a row that is missing from {}",
                                        key.child.ToString(), key.parent.ToString()),
                 .location = {.table = statements.back().table},
                 .hint = kRejectedRowHint,
                 .conflict = true});
  }
}

}  // namespace

void RunWithDeferredConstraints(const std::vector<Statement>& statements,
                                std::span<const TargetTable* const> tables, const Session& session,
                                StatementBatch& statement_batch) {
  if (statements.empty()) return;
  const Dialect& dialect = session.dialect();
  if (!dialect.features().disable_constraints.empty()) {
    std::vector<ForeignKey> keys;
    for (const TargetTable* table : tables) keys.append_range(table->foreign_keys);
    const auto is_internal = [&](const ForeignKey& key) {
      return std::ranges::contains(tables, key.child, &TargetTable::name) &&
             std::ranges::contains(tables, key.parent, &TargetTable::name);
    };
    if (!session.capabilities().pauses_constraints && std::ranges::any_of(keys, is_internal))
      return RunWithChecksDisabled(statements, keys, dialect, statement_batch);
  }
  if (statements.size() == 1) return statement_batch.Add(statements[0]);
  std::vector<std::string> texts;
  for (const Statement& statement : statements) {
    if (!std::ranges::contains(texts, statement.sql)) texts.push_back(statement.sql);
  }
  for (std::string& sql : dialect.CombineStatements(std::move(texts)))
    statement_batch.Add({std::move(sql), statements.back().table});
}

}  // namespace tailrace::sql
