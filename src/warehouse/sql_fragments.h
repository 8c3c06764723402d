#pragma once

#include <string>
#include <vector>

#include "warehouse/staged_operation.h"

namespace tailrace::warehouse {

// SQL fragments for one StagedOperation, valid in every warehouse.
class OperationFragments : public sql::StagingFragments {
 protected:
  // `staged` must outlive this object.
  explicit OperationFragments(const StagedOperation& staged)
      : StagingFragments(staged.layout->binding, staged.layout->dialect, *staged.layout,
                         staged.columns),
        staged_(staged) {}

  // Returns a subquery for the operation's staged rows, filtered by `fence` unless it is empty.
  [[nodiscard]] std::string SelectStagedRows(const std::string& fence = "") const;
  // Deduplicates `rows` by key, or by all values without a key, keeping the `last` or first of each
  // group. Each result row has the count of its group's rows that satisfy `counted`.
  [[nodiscard]] std::string SelectDistinctRows(const std::string& rows, bool last,
                                               const std::string& counted = "TRUE") const;
  // For each row of `distinct_rows`, from SelectDistinctRows(): its count, and the number of equal
  // target rows.
  [[nodiscard]] std::string SelectMatchCounts(const std::string& distinct_rows) const;

  // Returns the condition that the key of `row` is in the operation's KeyRange, or an empty string.
  [[nodiscard]] std::string MatchKeyRange(const std::string& row) const;
  // Return MatchNewKey("t") and MatchOldKey("o"), restricted to the KeyRange.
  [[nodiscard]] std::string MatchNewKeyInRange() const { return AddKeyRange(MatchNewKey(), "t"); }
  [[nodiscard]] std::string MatchOldKeyInRange() const {
    return AddKeyRange(MatchOldKey("o"), "o");
  }
  // Returns the condition that an outer join found `row`.
  [[nodiscard]] std::string MatchJoinedRow(const std::string& row) const;

  // Returns the expressions that identify a row: the key, or else all values and the soft-delete
  // flag.
  [[nodiscard]] std::vector<std::string> ListIdentityExpressions(const std::string& row) const;
  // Returns the condition that those expressions are equal for the rows `t` and `s`.
  [[nodiscard]] std::string MatchIdentity() const;

  const StagedOperation& staged_;
  const StagingLayout& layout_ = *staged_.layout;

 private:
  [[nodiscard]] std::string AddKeyRange(const std::string& condition, const std::string& row) const;
};

}  // namespace tailrace::warehouse
