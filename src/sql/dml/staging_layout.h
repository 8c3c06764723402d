#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/batch/collapse.h"
#include "sql/dml/staging_schema.h"

namespace tailrace::sql {

// The rows that one cycle loads into a staging table.
struct StagedRows {
  explicit StagedRows(size_t column_count) : absent(column_count) {}

  std::vector<const NetChange*> rows;
  std::vector<int64_t> versions;  // One per row, if the rows are not collapsed.
  bool merges = false;            // Updates that keep their key are applied in place.
  int64_t inserts = 0;
  int64_t deletes = 0;
  int64_t in_place = 0;           // Updates that are applied in place.
  int64_t reinserts = 0;          // Updates that are applied as a delete and an insert.
  int64_t partial_reinserts = 0;  // Reinserts with an absent value.
  std::vector<bool> absent;       // By column: true if the value is absent in any row.

  [[nodiscard]] bool HasAbsentValues() const { return std::ranges::contains(absent, true); }
};

// The staging table of a SQL database. It adds the target-only columns, and REINSERT, which is Y
// for an update applied as a delete and an insert. The methods return SQL.
class StagingLayout : public StagingSchema {
 public:
  // `binding` and `dialect` must outlive this object.
  StagingLayout(const TableBinding& binding, const Dialect& dialect);

  [[nodiscard]] const TableBinding& binding() const { return binding_; }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] const std::string& table() const { return table_; }
  [[nodiscard]] std::string reinsert() const { return dialect_.Quote(reinsert_); }
  [[nodiscard]] Statement BuildCreateTable() const {
    return dialect_.BuildCreateTemporaryTable(table_, ListColumns(), ListIndexClauses());
  }
  // The results refer to this object and to the arguments.
  [[nodiscard]] StagingFragments MakeFragments(std::vector<bool> absent = {}) const {
    return {binding_, dialect_, *this, std::move(absent)};
  }
  [[nodiscard]] BulkLoadRequest MakeLoadRequest(const StagedRows& staged,
                                                MetadataValueGenerator& metadata_values) const;
  // Returns an UPDATE that copies the target-only columns of the row `t` with its key into each
  // staged row, and sets its REINSERT.
  [[nodiscard]] std::string BuildTargetOnlyEnrichment() const;

 private:
  struct RowReader;

  [[nodiscard]] std::vector<TypedSql> ListColumns() const;
  [[nodiscard]] std::vector<std::string> ListIndexClauses() const;

  const TableBinding& binding_;
  const Dialect& dialect_;
  const Type flag_type_{.native = dialect_.features().flag_type};
  const Type packed_flags_type_{.native = dialect_.features().flags_type};
  const std::string reinsert_;
  std::string table_;
};

}  // namespace tailrace::sql
