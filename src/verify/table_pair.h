#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "copy/selected_tables.h"
#include "spill/row_spool.h"
#include "verify/table_diff.h"

namespace tailrace {

// The scans that read the source or target rows of a comparison.
struct ScanSet {
  SchemaPtr schema;
  std::vector<ScanRequest> selected;
  // Rows that --where excludes. They only serve as matches of selected rows.
  std::vector<ScanRequest> excluded;
};

// The rows that would make a target table equal its source.
struct RepairSet {
  RowSpool to_write;   // Source rows.
  RowSpool to_delete;  // Target rows.
  RowSpool to_update;  // Source rows with the target's keys. See TablePair::keeps_keys.
};

// A target table and the source tables that should equal it, with their columns in the same order.
struct TablePair {
  TableName target_name;
  std::vector<SchemaPtr> tables;
  ScanSet source;
  ScanSet target;                 // Has no scans if the target table does not exist.
  bool finds_extras = true;       // If false, rows that exist only in the target are ignored.
  bool compares_all_rows = true;  // No --where filters the source tables.
  bool keeps_keys = false;        // A row is matched only by its key in the target's format.
  std::string unrepairable_reason;
  TableDiff diff;
  std::unique_ptr<RepairSet> repair_set;  // Null unless the comparison is for a repair.

  [[nodiscard]] bool needs_repair() const {
    return !diff.is_equal() && unrepairable_reason.empty();
  }
};

// Throws one Error with all diagnostics of both sides. If `pipeline` is set, its table mapping
// applies.
std::vector<TablePair> PairTables(Source& source, Source& target, const TargetInfo& info,
                                  const TransferOptions& options,
                                  const std::optional<PipelineState>& pipeline, Logger& log);

}  // namespace tailrace
