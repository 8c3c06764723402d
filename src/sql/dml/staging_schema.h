#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "sql/dml/sql_fragments.h"

// The parts of a staging table that SQL databases and warehouses have in common.
namespace tailrace::sql {

// The unquoted column names of a target table's staging table.
class StagingSchema {
 public:
  struct Limits {
    size_t max_name_bytes;
    size_t max_columns = SIZE_MAX;
    bool needs_simple_names = false;  // See IsSimpleIdentifier().
  };

  StagingSchema(const TableBinding& binding, Limits limits);

  std::vector<std::string> values;   // One for each of the binding's columns.
  std::vector<std::string> old_key;  // <column>_OLD for each key column.
  // <column>_UP by column, or empty for a column that is never absent. Y keeps the old row's value.
  std::vector<std::string> flags;
  // Replaces `flags` in a table that is too wide for them. Holds one flag character per column.
  std::string packed_flags;
  std::string operation;  // I, U or D.

 protected:
  // Returns a name that no column of the target table or the staging table has.
  std::string GenerateName(std::string_view base, const std::string& suffix = "");

 private:
  size_t max_name_bytes_;
  std::set<std::string> used_names_;
};

// Conditions on the staged row `s`, and expressions of its values.
class StagingFragments : public SqlFragments {
 public:
  // `absent` is true for each column that is absent from some staged row. The other arguments must
  // outlive this object.
  StagingFragments(const TableBinding& binding, const Dialect& dialect, const StagingSchema& schema,
                   std::vector<bool> absent = {});

  // `name` is an unquoted staging column or alias.
  [[nodiscard]] std::string QualifyName(const std::string& row, const std::string& name) const {
    return row + "." + dialect_.Quote(name);
  }
  [[nodiscard]] std::string MatchOperation(char operation) const;
  [[nodiscard]] std::string MatchAbsentValue(size_t column) const;
  [[nodiscard]] std::string MatchAnyAbsent() const;
  // Conditions that the target row `row` has the staged row's new or old key.
  [[nodiscard]] std::string MatchNewKey(const std::string& row = "t") const {
    return BuildKeyEquality(row, "s");
  }
  [[nodiscard]] std::string MatchOldKey(const std::string& row = "t") const;

  // Returns the staged value of `column`, or its value in `old_row` if the staged value is absent.
  [[nodiscard]] std::string BuildLatestValue(const std::string& old_row, size_t column) const;
  // Assigns the staged values to the updatable columns outside the key. If `partial`, a column
  // whose value is absent keeps its value in `t`.
  [[nodiscard]] std::vector<std::string> BuildAssignments(bool partial = false) const;

 private:
  [[nodiscard]] std::string BuildFlagValue(size_t column) const;

  const StagingSchema& schema_;
  const std::vector<bool> absent_;
};

}  // namespace tailrace::sql
