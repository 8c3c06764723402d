#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/reconcile/reconcile_entry.h"
#include "engine/reconcile/reconciler.h"
#include "model/plan/transfer_options.h"

namespace tailrace {

// Compares a pipeline with the inbound pipelines, which write to its source, and rejects the tables
// whose changes would return to their origin although origin markers are filtered.
class OriginTracker {
 public:
  // Queries the source and the target. `stored` must outlive the tracker.
  OriginTracker(const PipelineState& stored, PipelineConnections connections);
  OriginTracker(const OriginTracker&) = delete;
  OriginTracker& operator=(const OriginTracker&) = delete;

  // Adds the table's diagnostics to `entry`.
  void CheckTable(ReconcileEntry& entry, const SyncOptions& options) const;
  // Sets the plan's origin fields from its tables, and adds the diagnostics of the whole pipeline.
  void CompletePlan(PipelinePlan& pipeline_plan) const;

 private:
  // How an inbound pipeline writes one table of the source.
  struct InboundTable {
    const PipelineState* pipeline;
    const TableState* table;
    std::string source_hash;                // Of the table that it reads.
    std::set<std::string> upstream_hashes;  // See Origin::upstream_tables.
  };

  [[nodiscard]] std::span<const InboundTable> FindInboundTables(const TableState& table) const;
  [[nodiscard]] std::string HashTargetTable(const TableState& table) const;
  void CheckUnreadablePipelines(PipelinePlan& pipeline_plan) const;
  [[nodiscard]] Diagnostics CheckReversePipeline(const PipelineState& reverse) const;

  const PipelineState& stored_;
  PipelineConnections connections_;
  std::vector<PipelineState> pipelines_;
  std::map<TableName, std::vector<InboundTable>> inbound_tables_;
  Origin origin_;
};

// Returns a hash that changes whenever an OriginTracker's result may change. Ignores the pipeline
// with `own_id`.
uint64_t HashInboundPipelines(std::span<const PipelineState> pipelines, const std::string& own_id);

// Returns the target's `current_id` and its former ids, or none if it cannot be an origin.
DatabaseIds GetTargetDatabaseIds(const Origin& origin, const std::string& current_id);

// Makes the log's readers skip the changes that came from `target`.
void ConfigureEchoFilter(ChangeLog& log, const Origin& origin, const TargetInfo& target);

}  // namespace tailrace
