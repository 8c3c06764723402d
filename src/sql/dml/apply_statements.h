#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sql/dml/staging_layout.h"

// Pure functions that build the statements that apply staged rows to a table.
namespace tailrace::sql {

// How to interpret the row count of an ApplyStatement.
enum class RowCountCheck : uint8_t {
  kNone,
  kPlannerHint,      // The statement comes from Dialect::GetJoinHint().
  kMustMatch,        // A count other than `rows` means drift: retry in idempotent mode.
  kMissing,          // Updates that found no row and became inserts.
  kKeyConflict,      // Existing rows that had the key of an inserted row.
  kDiscarded,        // Deletes that found no row.
  kShouldMatch,      // `rows` minus the count is the number of deletes that found no row.
  kDependents,       // Child rows that a cascade would affect. Any is an error.
  kUnrepairable,     // A query for the key of a partial update whose row is missing.
  kDrift,            // A query for the kKeyConflict, kMissing and kDiscarded counts.
  kIdentityChanged,  // Rows that would change a GENERATED ALWAYS column. Any is an error.
  kMatched,          // A query for the number of staged rows that match a target row.
  kMatchesDeleted,   // A DELETE whose count is the number of matching rows.
};

struct ApplyStatement {
  std::string sql;  // If empty, the statement is skipped.
  RowCountCheck check = RowCountCheck::kNone;
  int64_t rows = 0;
  std::optional<Statement> create_table;  // If set, runs instead of `sql`.
};

// Returns the planner hint for joins with the binding's table.
inline ApplyStatement MakeJoinHint(const TableBinding& binding, const Dialect& dialect) {
  JoinMethod method = binding.traits.key_enforced ? JoinMethod::kByIndex : JoinMethod::kByScan;
  if (binding.keyless()) method = JoinMethod::kAny;
  return {dialect.GetJoinHint(method, binding.table), RowCountCheck::kPlannerHint};
}

// For collapsed rows of a table with a key.
std::vector<ApplyStatement> BuildKeyedStatements(const StagingLayout& staging,
                                                 const StagedRows& staged, bool idempotent = false,
                                                 bool guard_cascades = false);

// For every version of the rows of a table with a key. Requires full row images.
std::vector<ApplyStatement> BuildVersionedStatements(const StagingLayout& staging);

// For a table without a key: deletes one identical target row per staged row, oldest first. If
// `soft_deleted`, matches soft-deleted rows instead of live rows.
std::vector<ApplyStatement> BuildKeylessStatements(const StagingLayout& staging,
                                                   const StagedRows& staged,
                                                   bool soft_deleted = false);

// The multiset difference `from` minus `subtrahend`. Both tables have the binding's columns, and
// each has a filter on its rows `t`.
struct MultisetDifference {
  std::string from;
  std::string from_filter = kTrueCondition;
  std::string subtrahend;
  std::string subtrahend_filter = kTrueCondition;
};

// Deletes from `difference.from` one identical row per row of `difference.subtrahend`. The last
// statement counts the deleted rows, and gets `check` and `rows`.
std::vector<ApplyStatement> BuildMultisetDelete(const TableBinding& binding, const Dialect& dialect,
                                                const MultisetDifference& difference,
                                                RowCountCheck check, int64_t rows);

}  // namespace tailrace::sql
