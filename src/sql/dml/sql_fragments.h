#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sql/binding/table_binding.h"

namespace tailrace::sql {

// SQL fragments for one target table. The alias `s` denotes a staged row, and any other alias,
// usually `t`, denotes a row of the target table.
class SqlFragments {
 public:
  // The arguments must outlive this object.
  SqlFragments(const TableBinding& binding, const Dialect& dialect);

  [[nodiscard]] const std::string& quoted_name(size_t column) const { return names_[column]; }
  [[nodiscard]] std::string QualifyColumn(const std::string& row, size_t column) const {
    return row + "." + (row == "s" ? staged_names_ : names_)[column];
  }
  // Returns the quoted columns of an INSERT, including the target-only columns if
  // `with_target_only`.
  [[nodiscard]] std::vector<std::string> ListInsertColumns(bool with_target_only = false) const;
  // Returns expressions that distinguish the keys of rows `row` at least as strictly as the source
  // does.
  [[nodiscard]] std::vector<std::string> ListKeyExpressions(const std::string& row) const;
  // Adds `cell` to the parameters of `statement`, and returns its placeholder. Uses no CAST, which
  // might truncate a value that an assignment would reject.
  std::string BindValue(size_t column, Cell cell, Statement& statement) const;
  // Like BindValue(), but casts the parameter to the type of `column` if a comparison requires it.
  std::string BindTypedValue(size_t column, Cell cell, Statement& statement) const;
  // Returns an equality test for two values of `column` that is at least as strict as the source's.
  [[nodiscard]] std::string BuildEquality(size_t column, const std::string& left,
                                          const std::string& right) const;
  [[nodiscard]] std::string BuildKeyEquality(const std::string& left,
                                             const std::string& right) const;

  // "INSERT INTO table (columns)", to be followed by the rows.
  [[nodiscard]] std::string BuildInsertPrefix(const std::string& table,
                                              bool with_target_only = false) const;
  [[nodiscard]] std::string BuildInsertSelect(const std::string& rows, const std::string& filter,
                                              bool with_target_only = false) const;

  // Return an UPDATE of the rows `t`: without a WHERE clause, and joined with the rows `s` of
  // `rows`. Both stop the server from auto-updating the other replicated columns.
  [[nodiscard]] std::string BuildUpdate(std::vector<std::string> assignments) const;
  [[nodiscard]] std::string BuildUpdateFrom(std::vector<std::string> assignments,
                                            const std::string& rows,
                                            const std::string& condition) const;
  // Deletes the rows `t` for which some row `s` of `rows` satisfies `condition`, which compares
  // their keys. `unique_match` is true if at most one `s` matches each `t`.
  [[nodiscard]] std::string BuildDeleteMatching(const std::string& rows,
                                                const std::string& condition,
                                                bool unique_match) const;
  // Return assignments that reset the target-only columns to their defaults, and that copy them
  // from `row`.
  [[nodiscard]] std::vector<std::string> BuildDefaultAssignments() const;
  [[nodiscard]] std::vector<std::string> BuildTargetOnlyAssignments(const std::string& row) const;
  // Returns an assignment to each metadata column. `get_value` returns the SQL of its value.
  [[nodiscard]] std::vector<std::string> BuildMetadataAssignments(
      const std::function<std::string(MetadataColumn, size_t column)>& get_value) const;

  // Returns the float columns in which an UPDATE would not change the sign of a zero.
  [[nodiscard]] std::vector<size_t> ListSignedZeroColumns() const;
  // Returns SQL that sets each zero to 1 if the row `s` of `rows` that meets `condition` has
  // the other sign, so that the real UPDATE after it takes effect. Empty if none is needed.
  [[nodiscard]] std::string BuildZeroReset(const std::string& rows,
                                           const std::string& condition) const;

  // Conditions on the soft-delete flag of `row`. Without soft deletes they are constant false and
  // true.
  [[nodiscard]] std::string MatchSoftDeleted(const std::string& row = "t") const;
  [[nodiscard]] std::string MatchLive(const std::string& row = "t") const;

  // For a table without a key: the expressions and operators that match a row with identical
  // values.
  struct FullRowComparison {
    std::vector<std::string> parts;
    std::vector<std::string> operators;

    [[nodiscard]] std::string BuildEquality(const FullRowComparison& other) const;
  };
  [[nodiscard]] FullRowComparison MakeFullRowComparison(
      const std::function<std::string(size_t column)>& value) const;
  [[nodiscard]] FullRowComparison MakeFullRowComparison(const std::string& row) const {
    return MakeFullRowComparison([&](size_t column) { return QualifyColumn(row, column); });
  }

  // Returns a query for a child row `c` that `key` would act on if the rows `t` matching `filter`
  // were deleted.
  [[nodiscard]] std::string BuildDependentRowQuery(const ForeignKey& key,
                                                   const std::string& filter) const;

 protected:
  const TableBinding& binding_;
  const Dialect& dialect_;
  const std::string& rows_ = binding_.target.own_rows;
  const std::vector<std::string> names_;  // Quoted.
  std::vector<std::string> staged_names_ = names_;

 private:
  [[nodiscard]] std::vector<std::string> SuppressAutoUpdates(
      std::vector<std::string> assignments) const;
  [[nodiscard]] std::string MakeComparable(size_t column, const std::string& value) const;
};

// Wraps the SQL expression `text` to ignore padding and case where the source's foreign key does.
std::string NormalizeKeyText(const CascadeRule::ColumnPair& part, std::string text);

// Like SqlFragments::BuildDependentRowQuery(), for any table.
std::string BuildChildRowQuery(const TargetTable& table, const ForeignKey& key,
                               const Dialect& dialect, const std::string& filter);

// Formats a key for messages, as FormatRowKey() does. `values` has the text of each key column.
std::string FormatKeyValues(const TableSchema& schema, std::span<const std::string> values);

// Returns a row Error with `conflict` set.
Error MakeConflictError(const TableBinding& binding, std::string message, std::string hint = "",
                        std::string key = "");
// Conflict errors for a delete of a referenced row, a partial update of a missing row, and a change
// to a GENERATED ALWAYS column.
Error MakeStillReferencedError(const TableBinding& binding);
Error MakeMissingRowError(const TableBinding& binding, std::string key);
Error MakeGeneratedAlwaysError(const TableBinding& binding, std::string key);

}  // namespace tailrace::sql
