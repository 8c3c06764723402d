#pragma once

#include <optional>
#include <vector>

#include "engine/reconcile/target_planner.h"
#include "model/plan/transfer_options.h"
#include "model/spi/source.h"
#include "model/spi/target.h"

namespace tailrace {

// A table or view selected for `copy` or `verify`.
struct SelectedScan {
  ScanRequest scan;
  TableName target;
  std::vector<ForeignKey> foreign_keys;  // The table's outgoing foreign keys in the source.
  Diagnostics diagnostics;

  [[nodiscard]] const TableSchema& schema() const { return *scan.table; }
  [[nodiscard]] const TableName& name() const { return scan.table->name; }
};

struct SelectedScans {
  std::vector<SelectedScan> tables;  // In the order of --table.
  Diagnostics diagnostics;           // Errors that concern no single table.
};

// Applies the options, on top of the selection of `pipeline`, if there is one.
SelectedScans SelectScans(Source& source, const TargetInfo& target, const TransferOptions& options,
                          const std::optional<PipelineState>& pipeline, Logger& log);

// Has the source infer the column types of `selected` from the rows that satisfy `condition`.
void RefineColumnTypes(Source& source, SelectedScan& selected, const std::string& condition);

// If `schema` has no key, as for a view, uses the target's key `names` when all those columns
// exist.
void AdoptTargetKey(const std::vector<std::string>& names, const TargetInfo& target,
                    TableSchema& schema);

}  // namespace tailrace
