#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "columnar/batch_builder.h"
#include "sql/dml/staging_schema.h"
#include "warehouse/dialect.h"

namespace tailrace::warehouse {

// The staging table of a warehouse. The names are simple identifiers. A row's old key is NULL
// unless the target should have a row with that key.
struct StagingLayout : sql::StagingSchema {
  StagingLayout(sql::TableBinding bound, const Dialect& target_dialect);

  sql::TableBinding binding;
  const Dialect& dialect;
  std::string is_new_key;  // Y means that the target should have no row with this key.
  std::string row_number;  // Numbers the transaction's rows from 0.
  // The values, old key, flags, operation, `is_new_key` and `row_number`, in this order.
  std::vector<columnar::Field> fields;

  // Aliases for the columns that queries add.
  std::vector<std::string> target_only_columns;
  std::string found;
  std::string rank;
  std::string row_count;
};

// The minimum and maximum of a key's first column, which let a warehouse prune its scan.
class KeyRange {
 public:
  void Add(const Value& value, const Type& type);
  // Returns a range condition on `column`, or an empty string if none is guaranteed to hold.
  [[nodiscard]] std::string BuildCondition(const std::string& column,
                                           const sql::Dialect& dialect) const;

 private:
  struct Bound {
    int64_t number = 0;
    std::string text;

    auto operator<=>(const Bound&) const = default;
  };

  TypeKind kind_ = TypeKind::kText;
  std::optional<std::pair<Bound, Bound>> bounds_;
  bool unbounded_ = false;
};

// One operation of a transaction on a table, with the range of its rows in the staging table.
struct StagedOperation {
  enum class Action : uint8_t {
    kClear,
    kSoftDelete,  // Sets the metadata columns of all live rows from the one staged row.
    kSet,         // Sets `columns` of all rows from the one staged row.
    kAdd,         // Inserts rows whose keys are new.
    kReplace,     // A kClear and the following kAdd, as one statement.
    kMatchRows,   // Matches existing rows according to the load mode.
    kChange,      // One row per key. Without a key, one per row to delete or insert.
    kVersions,    // Every version of each row.
  };

  Action action;
  std::shared_ptr<const StagingLayout> layout;
  SchemaPtr source;     // The source table.
  std::string staging;  // Quoted.
  int64_t first_row = 0;
  int64_t end_row = 0;
  std::vector<bool> columns;  // For changes: the columns that are absent from some row.
  KeyRange range;
  int64_t deletes = 0;
  bool has_new_keys = false;
  bool has_old_keys = false;
  bool has_key_updates = false;
  bool requires_old_rows = false;  // Some partial row cannot be applied without its old row.
  bool precheck_done = false;
  // The precheck saw the same target rows that the operation will see.
  bool validated = false;

  [[nodiscard]] int64_t row_count() const { return end_row - first_row; }
  [[nodiscard]] bool keyless() const { return layout->binding.keyless(); }
};

}  // namespace tailrace::warehouse
