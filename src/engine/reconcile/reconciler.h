#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/plan/transfer_options.h"
#include "model/spi/source.h"
#include "model/spi/target.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

// A pipeline's open connections.
struct PipelineConnections {
  Source& source;
  ChangeLog& log;
  Target& target;
};

struct SuspendedTable {
  TableName name;
  Diagnostics diagnostics;
  bool is_source_error = false;
  TableName target;
};

// The errors of the tables that this run has suspended, by source table name.
using TableErrors = std::map<std::string, Diagnostic>;

// The tables that are being loaded, by id, with the inspection of each target table from before its
// load.
using ActiveLoads = std::map<std::string, TargetTableInspection>;

// The planned actions for one table, as shown by --dry-run and in the log.
struct TableActionPlan {
  TableName target;
  std::string action;
  std::optional<TablePlan> plan;  // nullopt if the target table's schema is incompatible.
  std::vector<std::string> source_sql;
  std::vector<std::string> target_sql;
  TargetTableInspection inspection;
  std::shared_ptr<const SchemaChange> schema_change;
};

// The result of reconciliation: the state and the planned actions of each table.
struct PipelinePlan {
  std::vector<TableState> tables;
  std::map<TableName, TableActionPlan> plans;
  // By id: tables that failed, and new tables that cannot be replicated. The latter are not in
  // `tables`.
  std::map<std::string, SuspendedTable> suspended;
  std::map<std::string, int> cascade_chains;  // By id. See ReconcileEntry::cascade_chain.
  Diagnostics diagnostics;                    // If not empty, the run cannot start.
  bool has_source_errors = false;  // Some of `diagnostics` come from the source's table checks.
  std::vector<std::string> warnings;
  Origin origin;
  bool has_reverse_pipeline = false;
  uint64_t inbound_hash = 0;            // See HashInboundPipelines().
  std::vector<std::string> notes;       // About the run as a whole.
  std::vector<SchemaPtr> to_unpublish;  // See ChangeLog::BlocksWrites().
  // The catalog used for this plan.
  std::shared_ptr<const std::vector<SourceTable>> catalog;

  [[nodiscard]] ForeignKeyGroupInfo GetForeignKeyGroup(const TableState& table) const;
  // Returns whether the two tables must be written together.
  [[nodiscard]] bool AreInterdependent(const TableState& left, const TableState& right) const;
};

// Compares the stored state with the source's catalog, the target's tables and the options.
// Modifies neither the source nor the target.
PipelinePlan Reconcile(const PipelineState& stored, const TableSelection& selection,
                       const SyncOptions& options, std::span<const SourceTable> catalog,
                       PipelineConnections connections, const TableErrors& table_errors,
                       const ActiveLoads& active_loads);

TableMapping MakeTableMapping(const TableState& table, const SyncOptions& options);
std::vector<TableMapping> MakeTableMappings(std::span<const TableState> tables,
                                            const SyncOptions& options);

}  // namespace tailrace
