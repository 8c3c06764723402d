#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "engine/planning/planner.h"
#include "model/spi/target.h"
#include "sql/binding/metadata_columns.h"
#include "sql/spi/session.h"

namespace tailrace::sql {

// A source table's columns matched by name to a target table's. Usable if `schema_mismatches` is
// empty.
struct TableBinding {
  TableMapping mapping;
  TargetTable target;
  std::string table;  // Quoted, for INSERT. All other statements use `target.own_rows`.
  // One entry per source column, then one per metadata column.
  std::vector<TargetColumn> columns;
  std::vector<LoadColumn> load_columns;
  std::vector<size_t> max_compared_bytes;  // See Dialect::GetFingerprintLimit().
  std::vector<MetadataColumn> metadata_columns;
  std::vector<TargetColumn> target_only_columns;  // An update keeps their values.
  bool rejects_nulls = false;                     // Some column is NOT NULL only in the target.
  bool has_merge = false;
  bool checks_each_row = false;  // Foreign keys are checked per row, even in a bulk load.
  TableTraits traits;
  TablePlan plan;
  // Foreign keys whose ON DELETE acts on a replicated table.
  std::vector<ForeignKey> cascades;
  bool cascades_to_keyless_table = false;  // Through ON UPDATE.
  Diagnostics schema_mismatches;

  [[nodiscard]] const TableSchema& schema() const { return *mapping.schema; }
  [[nodiscard]] std::string GetSourceName() const { return schema().name.ToString(); }
  [[nodiscard]] bool keyless() const { return schema().key.empty(); }
  [[nodiscard]] bool soft_deletes() const { return schema().replication_options.soft_deletes; }
  // Returns the maximum rows per load or statement, or 0 for no limit. The plan's batch size may
  // apply to INSERT statements only.
  [[nodiscard]] size_t GetMaxLoadRows() const {
    return plan.load == plan.send.value ? plan.batch_size.value : mapping.batch_size;
  }
  [[nodiscard]] bool IsKeyColumn(size_t column) const {
    return std::ranges::contains(schema().key, column);
  }
  // Returns the index in `columns` of a metadata column, which must be present.
  [[nodiscard]] size_t GetColumnIndex(MetadataColumn metadata_column) const;
  [[nodiscard]] bool HasMetadataColumn(MetadataColumn metadata_column) const {
    return std::ranges::contains(metadata_columns, metadata_column);
  }

  // Throws a row Error for a NULL that the table rejects, since some servers do not identify the
  // row. If `may_be_discarded`, throws only where the server would not reject the NULL itself.
  void CheckNulls(std::span<const Cell> cells, bool may_be_discarded = false) const;
  // Like CheckNulls(), and also throws if a value is absent from the row image.
  void CheckInsert(std::span<const Cell> cells) const;
  // Throws a row Error if a keyless row has a value too long for the target to compare exactly.
  void CheckComparable(std::span<const Cell> cells) const;
};

// Returns true if a binding made for `bound` can write the rows of `mapping`. Replicated mappings
// into one table differ only in their codecs.
bool IsBindingReusable(const TableMapping& bound, const TableMapping& mapping);

Error MakeMissingTableError(const TableMapping& mapping);

// On a case-insensitive target, rewrites the table names in the foreign keys of `table` to the case
// that `mappings` use.
void NormalizeForeignKeyNames(TargetTable& table, std::span<const TableMapping> mappings,
                              const Catalog& catalog);

// Binds each mapping to its table and plans it. The table must have the required metadata columns.
std::vector<TableBinding> BindTables(std::span<const TableMapping> mappings,
                                     std::span<const TargetTable> tables, const Catalog& catalog);

}  // namespace tailrace::sql
