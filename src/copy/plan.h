#pragma once

#include <functional>
#include <map>
#include <vector>

#include "copy/options.h"
#include "copy/selected_tables.h"
#include "engine/reconcile/reconciler.h"
#include "engine/reconcile/target_planner.h"

namespace tailrace {

struct CopyTable {
  SelectedScan selected;
  LoadMode mode = LoadMode::kAdd;
  TableMapping mapping;
  TargetTableInspection inspection;
  TargetPolicy policy;
  bool discards_all = false;  // The target table does not exist, so no row can match.
  // By column index: the table whose new keys the column receives, which may be this table.
  std::map<size_t, size_t> key_origins;
  // If the table gets new keys: called for each rejected row, so that no other row references it.
  std::function<void(Row)> on_row_rejected = [](Row) {};

  [[nodiscard]] bool is_written() const { return mode != LoadMode::kNone && !discards_all; }
  [[nodiscard]] ForeignKeyGroupInfo foreign_key_group() const {
    return inspection.plan ? inspection.plan->foreign_key_group : ForeignKeyGroupInfo();
  }
  [[nodiscard]] bool UsesNewKeysFrom(size_t origin) const;
  // Returns true if a foreign key of the target table references the target table of `parent`.
  [[nodiscard]] bool References(const CopyTable& parent) const;
};

// Tables that are committed together.
struct CommitGroup {
  std::vector<size_t> tables;
  size_t commit_rows = 0;  // If nonzero, commits after every `commit_rows` rows instead.
};

struct CopyPlan {
  std::vector<CopyTable> tables;
  std::vector<CommitGroup> groups;  // In commit order. Omits tables with --mode none.
  PipelinePlan report;              // The user-facing plan, with all diagnostics.
};

// Validates the source and target without modifying either.
CopyPlan PlanCopy(Source& source, Target& target, const TransferOptions& options,
                  const CopyOptions& copy, Logger& log);

}  // namespace tailrace
