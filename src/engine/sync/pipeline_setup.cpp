#include "engine/sync/pipeline_setup.h"

#include <algorithm>

#include "engine/initial_load/load_jobs.h"
#include "engine/reconcile/origin_tracker.h"
#include "engine/reconcile/preflight.h"
#include "engine/runtime/plan_logging.h"

namespace tailrace {
namespace {

constexpr Duration kMigrationTimeout(5000);

bool HaveSameSerialization(const TableState& left, const TableState& right) {
  return ToJson(left) == ToJson(right);
}

void CheckActiveLoads(PipelineContext& pipeline, const PipelinePlan& pipeline_plan,
                      const ActiveLoads& active_loads) {
  bool has_abandoned = false;
  for (const auto& [id, inspection] : active_loads) {
    const TableState* current = FindTable(pipeline_plan.tables, id);
    if (current != nullptr &&
        HaveSameSerialization(*current, *FindTable(pipeline.state.tables, id)))
      continue;
    pipeline.run_state.abandoned_loads.insert(id);
    has_abandoned = true;
  }
  if (has_abandoned) throw RestartFromCheckpoint();
}

// Row-level security may have been enabled at the source after the target table was created.
void ProtectCreatedTables(const PipelineState& state, Target& target) {
  std::vector<TableName> names;
  for (const TableState& table : state.tables) {
    if (table.created && table.schema->has_row_security) names.push_back(table.target);
  }
  DatabaseObjects* const objects = target.extensions().database_objects;
  if (objects != nullptr && !names.empty()) objects->ProtectTables(names);
}

// Stores the intended schemas before non-transactional DDL runs.
void RecordSchemaChangeIntent(PipelineContext& pipeline, std::span<const TableMapping> mappings) {
  bool has_intent = false;
  for (TableState& table : pipeline.state.tables) {
    for (const TableMapping& mapping : mappings) {
      if (!mapping.schema_change || mapping.schema_change->reloads ||
          mapping.schema_change->from != table.target)
        continue;
      table.alternate_schema = mapping.schema;
      has_intent = true;
    }
  }
  if (!has_intent) return;
  pipeline.connections.target.Begin();
  pipeline.Commit("intent");
}

PipelineDefinition MakeDefinition(const PipelineContext& pipeline, const Subscription& subscription,
                                  const PreflightCheck& preflight,
                                  const PipelinePlan& pipeline_plan) {
  const SourceInfo& source = pipeline.connections.source.info();
  PipelineDefinition definition{.id = subscription.id,
                                .source_identity = source.identity,
                                .source = source.display_name,
                                .selection = preflight.selection(),
                                .allowed_risks = pipeline.context.allowed_risks->GetNames(),
                                .origin = pipeline_plan.origin,
                                .applied_recopy = pipeline.options.recopy_in_file.value_or(
                                    pipeline.state.definition.applied_recopy)};
  for (const auto& [id, table] : pipeline_plan.suspended) {
    if (FindTable(pipeline_plan.tables, id) == nullptr)
      definition.skipped_tables.push_back(
          {table.name, table.target, table.diagnostics[0].FormatReason()});
  }
  return definition;
}

void RegisterTables(PipelineContext& pipeline, const PipelinePlan& pipeline_plan,
                    const PipelineDefinition& definition, bool force) {
  PipelineState& state = pipeline.state;
  Target& target = pipeline.connections.target;
  std::vector<TableMapping> to_alter;
  for (const TableState& table : pipeline_plan.tables) {
    const auto action_plan = pipeline_plan.plans.find(table.schema->name);
    if (action_plan == pipeline_plan.plans.end()) continue;
    const TableState* stored = FindTable(state.tables, table.schema->id);
    const bool needs_metadata_columns = action_plan->second.inspection.needs_metadata_columns &&
                                        table.phase == TablePhase::kStreaming;
    if (table.phase == TablePhase::kLoading && stored != nullptr && stored->queue == table.queue)
      continue;
    if (needs_metadata_columns || action_plan->second.schema_change)
      to_alter.emplace_back(MakeTableMapping(table, pipeline.options)).schema_change =
          action_plan->second.schema_change;
  }
  if (!target.info().transactional_ddl) RecordSchemaChangeIntent(pipeline, to_alter);
  const bool is_unchanged =
      definition == state.definition &&
      std::ranges::equal(pipeline_plan.tables, state.tables, HaveSameSerialization);
  const std::vector<TableState> before = std::exchange(state.tables, pipeline_plan.tables);
  state.definition = definition;
  if (is_unchanged && !force && to_alter.empty()) return;

  target.Begin();
  for (const TableState& table : before) {
    if (!table.queue.empty() &&
        !std::ranges::contains(state.tables, table.queue, &TableState::queue))
      target.DropAbandonedLoad(table);
  }
  for (const TableMapping& mapping : to_alter) {
    if (mapping.schema_change) {
      target.Alter(mapping);
    } else {
      target.Prepare(mapping, LoadMode::kAdd);
    }
    pipeline.context.failpoint("after-alter");
  }
  pipeline.Commit("register");
}

}  // namespace

PipelinePlan SetUpPipeline(PipelineContext& pipeline, const Subscription& subscription,
                           const ActiveLoads& active_loads) {
  PipelineState& state = pipeline.state;
  const PipelineConnections connections = pipeline.connections;
  for (TableState& table : state.tables) {
    if (pipeline.run_state.abandoned_loads.contains(table.schema->id))
      table.load_progress.resume_token.clear();
  }
  PreflightCheck preflight(state, pipeline.options, subscription, connections,
                           *pipeline.context.log);
  // Publishing changes the source's catalog, so it is read again until nothing is left to do.
  for (bool first = true;; first = false) {
    const ConnectionLease lease = pipeline.AcquireConnection();
    PipelinePlan pipeline_plan = preflight.Run(pipeline.run_state.table_errors, active_loads);
    if (!pipeline_plan.to_unpublish.empty()) {
      for (const SchemaPtr& table : pipeline_plan.to_unpublish) connections.log.Unpublish(*table);
      pipeline_plan = preflight.Run(pipeline.run_state.table_errors, active_loads);
    }
    // A migration may take several statements to give a table its new key.
    for (const SlowWaitTimer timer; pipeline_plan.has_source_errors &&
                                    pipeline.run_state.has_streamed &&
                                    timer.elapsed() < kMigrationTimeout;) {
      pipeline.context.Sleep(Duration(250));
      pipeline_plan = preflight.Run(pipeline.run_state.table_errors, active_loads);
    }
    if (!pipeline_plan.diagnostics.empty() && !active_loads.empty()) throw RestartFromCheckpoint();
    ThrowIfAnyError(pipeline_plan.diagnostics);
    AssignQueues(pipeline_plan, [&] { return connections.log.GetCurrentPosition(); });
    CheckActiveLoads(pipeline, pipeline_plan, active_loads);
    RegisterTables(pipeline, pipeline_plan,
                   MakeDefinition(pipeline, subscription, preflight, pipeline_plan),
                   first && preflight.reinitializes());
    pipeline.run_state.abandoned_loads.clear();
    LogPlans(pipeline_plan, pipeline.run_state, *pipeline.context.log);
    pipeline.shared.shared_status.Update(
        [&](PipelineStatus& status) { RebuildStatus(state, pipeline.run_state, status); });
    // Otherwise a source that keeps creating tables would keep this loop from ending.
    preflight.IgnoreTablesCreatedAfter(pipeline_plan);
    if (connections.log.Publish(state.tables)) continue;
    ConfigureEchoFilter(connections.log, pipeline_plan.origin, connections.target.info());
    if (pipeline_plan.has_reverse_pipeline) {
      connections.log.EnableOriginTracking();
      if (OriginTracking* const tracking = connections.target.extensions().origin_tracking)
        tracking->EnableOriginTracking();
    }
    ProtectCreatedTables(state, connections.target);
    return pipeline_plan;
  }
}

}  // namespace tailrace
