#pragma once

#include <set>

#include "engine/reconcile/reconciler.h"
#include "model/plan/transfer_options.h"

namespace tailrace {

Subscription MakeSubscription(const PipelineState& state, const SyncOptions& options);

// Whether a result of ChangeLog::Check() shows that the pipeline must restart from scratch.
bool HasLogGap(const Diagnostics& problems);

// Checks both ends for a run with these options, and changes neither.
class PreflightCheck {
 public:
  // Prepares `state` for the run. The arguments must outlive this object.
  PreflightCheck(PipelineState& state, const SyncOptions& options, const Subscription& subscription,
                 PipelineConnections connections, Logger& log);

  // The aliases are those of the last Run().
  [[nodiscard]] const TableSelection& selection() const { return selection_; }
  [[nodiscard]] bool reinitializes() const { return reinitializes_; }
  [[nodiscard]] bool is_log_usable() const { return diagnostics_.empty(); }
  [[nodiscard]] bool has_log_gap() const { return HasLogGap(diagnostics_); }

  // Reconciles with the source's current catalog. The result has all errors of the source and the
  // target.
  PipelinePlan Run(const TableErrors& table_errors, const ActiveLoads& active_loads);
  // Makes later calls of Run() ignore the tables that are not in the catalog of `pipeline_plan`.
  void IgnoreTablesCreatedAfter(const PipelinePlan& pipeline_plan);

 private:
  std::optional<std::vector<TableRename>> ListRenames();
  [[nodiscard]] Diagnostics CheckUntracedRenames(const PipelinePlan& pipeline_plan) const;

  PipelineState& state_;
  const SyncOptions& options_;
  const Subscription& subscription_;
  PipelineConnections connections_;
  Logger& log_;
  TableSelection selection_;
  const bool reinitializes_;
  std::optional<Position> renames_from_;  // The checkpoint, even when reinitializing.
  Diagnostics diagnostics_;
  std::vector<std::string> source_warnings_;
  std::optional<std::set<std::string>> visible_ids_;
};

// Sets the source's codecs on the columns of the stored `tables`.
void AttachCodecs(const Source& source, std::vector<TableState>& tables);

// Throws if `source` is not the pipeline's. Locking a lake or a topic may fence the process that
// holds the lock, which a run with the wrong source must not do.
void CheckSourceBeforeLocking(Target& target, const SourceInfo& source, const SyncOptions& options);

// Returns the diagnostic for a source that is not the one the pipeline was created from.
Diagnostic DescribeSourceMismatch(const PipelineState& state, const SourceInfo& source);

}  // namespace tailrace
