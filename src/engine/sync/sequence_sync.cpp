#include "engine/sync/sequence_sync.h"

#include <fmt/format.h>

#include "engine/reconcile/table_selector.h"

namespace tailrace {

void SyncSequences(PipelineContext& pipeline, const PipelinePlan& pipeline_plan,
                   bool query_source) {
  const PipelineConnections connections = pipeline.connections;
  DatabaseObjects* const objects = connections.target.extensions().database_objects;
  if (objects == nullptr) return;
  const auto try_advance = [&](const TableName& name, const auto& advance) {
    try {
      advance();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      const std::string warning =
          fmt::format("the target's sequence for {} could not be advanced: {}", name.ToString(),
                      error.diagnostics()[0].message);
      if (pipeline.run_state.logged_messages.insert(warning).second)
        pipeline.context.log->Warn(warning);
    }
  };
  const ConnectionLease lease = pipeline.AcquireConnection();
  const TableSelection& selection = pipeline.state.definition.selection;
  const TableSelector selector(selection, {}, connections.source.info(), connections.target.info());
  std::map<std::string, std::map<std::string, int64_t>> by_table;
  for (const SequenceValue& sequence :
       query_source ? connections.source.ListSequenceValues() : std::vector<SequenceValue>()) {
    by_table[sequence.table_id][sequence.column] = sequence.last_value;
    if (sequence.table_id.empty() && selector.IsSelected(sequence.name))
      try_advance(sequence.name, [&] {
        objects->AdvanceSequence(selector.GetTargetName(sequence.name), sequence.last_value);
      });
  }
  for (const TableState& table : pipeline.state.tables) {
    const auto action_plan = pipeline_plan.plans.find(table.schema->name);
    if (table.phase == TablePhase::kStreaming && action_plan != pipeline_plan.plans.end() &&
        action_plan->second.inspection.has_sequences)
      try_advance(table.target,
                  [&] { objects->AdvanceSequences(table.target, by_table[table.schema->id]); });
  }
}

}  // namespace tailrace
