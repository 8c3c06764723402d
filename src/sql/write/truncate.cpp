#include "sql/write/truncate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "sql/dml/sql_fragments.h"
#include "sql/write/deferred_constraints.h"

namespace tailrace::sql {
namespace {

bool ReferencesTable(const TargetTable& child, const TableName& parent) {
  return std::ranges::any_of(child.foreign_keys, [&](const ForeignKey& key) {
    return key.child == child.name && key.parent == parent;
  });
}

// Lists the referencing tables in the hint, since not every engine names the blocking table.
Error MakeClearError(const TargetTable& table, Diagnostic cause) {
  std::set<std::string> children;
  for (const ForeignKey& key : table.foreign_keys) {
    if (key.child != table.name) children.insert(key.child.ToString());
  }
  cause.message = fmt::format("{} cannot be cleared: {}", table.name.ToString(), cause.message);
  if (!children.empty()) {
    cause.hint =
        fmt::format("replace or empty the tables that reference it too ({}), or use --mode merge",
                    fmt::join(children, ", "));
  }
  return {ErrorKind::kTable, cause};
}

// Throws if a cascade would delete or update rows of a table that is not being cleared.
void CheckExternalCascades(const TruncateRequest& request, std::span<const TableMapping> cleared,
                           const Session& session, StatementBatch& statement_batch) {
  if (session.capabilities().pauses_constraints) return;
  const TargetTable& table = request.table;
  for (const ForeignKey& key : table.foreign_keys) {
    if (key.parent != table.name || !key.acts_on_delete ||
        std::ranges::contains(cleared, key.child, &TableMapping::target))
      continue;
    const std::string sql = BuildChildRowQuery(table, key, session.dialect(), kTrueCondition);
    if (statement_batch.Flush().Query(sql).empty()) continue;
    throw MakeClearError(
        table, {.message = "a foreign key would act on the rows of " + key.child.ToString(),
                .location = {.table = request.name}});
  }
}

// Uses DELETE, because TRUNCATE would show an empty table to a reader with an older snapshot.
void ClearCycle(std::span<const TruncateRequest> cycle, const Session& session,
                StatementBatch& statement_batch, std::map<std::string, WriteStats>& stats) {
  std::vector<Statement> deletes;
  std::vector<const TargetTable*> tables;
  for (const TruncateRequest& request : cycle) {
    tables.push_back(&request.table);
    int64_t& deleted = stats[request.source_id].deleted;
    const std::string& rows = request.table.own_rows;
    deletes.push_back({"DELETE FROM " + rows, request.name});
    if (cycle.size() == 1)
      deletes.back().on_count = [&deleted](int64_t count) { deleted += count; };
    else
      deleted +=
          ParseIntegerOrZero(statement_batch.Flush().Query("SELECT count(*) FROM " + rows)[0][0]);
  }
  try {
    RunWithDeferredConstraints(deletes, tables, session, statement_batch);
    statement_batch.Flush();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    throw MakeClearError(cycle.back().table, error.diagnostics()[0]);
  }
}

}  // namespace

// Clears each table separately, so that a failure names its table. A table that a later table
// references is cleared together with that table.
void ClearTables(std::vector<TruncateRequest> requests, const Session& session,
                 StatementBatch& statement_batch, std::map<std::string, WriteStats>& stats) {
  const auto mappings = MapToVector(requests, [](const TruncateRequest& request) {
    return TableMapping{.target = request.table.name};
  });
  for (TruncateRequest& request : requests)
    NormalizeForeignKeyNames(request.table, mappings, session);
  for (const TruncateRequest& request : requests)
    CheckExternalCascades(request, mappings, session, statement_batch);
  for (size_t first = 0, end = 0; first < requests.size(); first = end) {
    end = first + 1;
    for (size_t member = first; member < end; ++member) {
      for (size_t later = end; later < requests.size(); ++later) {
        if (ReferencesTable(requests[later].table, requests[member].table.name)) end = later + 1;
      }
    }
    PromoteRowErrorsToTable([&] {
      ClearCycle(std::span(requests).subspan(first, end - first), session, statement_batch, stats);
    });
  }
}

}  // namespace tailrace::sql
