#include "engine/sync/reject_retry.h"

#include "engine/apply/apply_transaction.h"
#include "engine/reconcile/reconciler.h"

namespace tailrace {

int64_t RetryRejects(Target& target, const Context& context) {
  std::optional<PipelineState> state = target.state().LockAndRead();
  if (!state) return 0;
  // Without a source to attach codecs, the stored tables have the text codec, which matches the
  // rejects.
  const std::vector<TableMapping> mappings = MakeTableMappings(state->tables, {});
  RunState run_state;
  for (size_t index = 0; const TargetTableInspection& inspection : target.Inspect(mappings)) {
    run_state.plans[mappings[index++].schema->name] = inspection.plan.value_or(TablePlan());
  }
  RejectTracker rejects(target, state->tables, run_state.start_time);
  const int64_t initial_count = rejects.size();
  ApplyTransaction transaction({target, *context.log, OnError::kSkipRow, run_state, &rejects},
                               mappings, state->checkpoint);
  transaction.RetryRejects();
  if (state->checkpoint.generation > 0) ++state->checkpoint.generation;
  transaction.Commit(state->checkpoint,
                     [&] { context.RunStep("retry", [&] { target.state().Commit(*state); }); });
  target.Close();
  return initial_count - rejects.size();
}

}  // namespace tailrace
