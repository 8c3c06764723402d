#pragma once

#include <map>
#include <set>
#include <string>

#include "engine/batch/collapse.h"
#include "sql/binding/metadata_columns.h"
#include "warehouse/staged_operation.h"
#include "warehouse/staging_loader.h"

namespace tailrace::warehouse {

using Keys = std::set<std::string, std::less<>>;

// Adds rows to a StagedOperation and its StagingLoader. Throws a row Error for a row that the
// target table cannot store.
class StagingRowEncoder {
 public:
  StagingRowEncoder(StagedOperation& staged, StagingLoader& loader,
                    sql::MetadataValueGenerator& metadata_values)
      : staged_(staged), loader_(loader), metadata_values_(metadata_values) {}

  void AddCopied(ChangeSpan inserts);
  // `missing` holds the keys known to be missing from the target table. Returns, by row number, the
  // old keys of the rows that need their old values.
  std::map<int64_t, std::string> AddCollapsed(const CollapsedChanges& collapsed,
                                              const Keys& missing);
  // For a table without a key: inserts each row after deleting one identical soft-deleted row.
  void AddReloaded(ChangeSpan inserts);
  // `changes` must have full row images.
  void AddVersions(ChangeSpan changes);
  // Adds a row that has only `values` and the metadata columns.
  void AddValues(const TextRowImage& values, bool soft_deleted);

 private:
  struct RowFlags {
    char operation;
    bool has_old_key = false;  // The old row is in `origin_`.
    bool is_new_key = false;
    bool soft_deleted = false;
    int64_t version = 0;
  };

  void AddKeyless(const CollapsedChanges& collapsed);
  void AddDelete(const RowFlags& flags);
  // Adds the row in `cells_`.
  void AddRow(const RowFlags& flags);
  void AppendField(size_t field, size_t column, Cell cell);

  StagedOperation& staged_;
  StagingLoader& loader_;
  sql::MetadataValueGenerator& metadata_values_;
  const Dialect& dialect_ = staged_.layout->dialect;
  const sql::TableBinding& binding_ = staged_.layout->binding;
  const TableSchema& schema_ = binding_.schema();
  // Includes the metadata columns.
  std::vector<Cell> cells_ = std::vector<Cell>(binding_.columns.size());
  const std::span<Cell> values_{cells_.data(), schema_.columns.size()};
  std::vector<Cell> origin_ = std::vector<Cell>(values_.size());
  sql::ConversionBuffers buffers_;
};

}  // namespace tailrace::warehouse
