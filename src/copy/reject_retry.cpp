#include "copy/reject_retry.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "common/map_to_vector.h"
#include "engine/apply/apply_transaction.h"
#include "model/change/row_image.h"

namespace tailrace {
namespace {

TableMapping MakeRetryMapping(const TableState& table) {
  auto schema = std::make_shared<TableSchema>(*table.schema);
  if (!schema->key.empty()) schema->unenforced_key_reason = "the key used by the original copy";
  return {.schema = schema,
          .target = table.target,
          .load_mode = table.load_mode,
          .streams_changes = false};
}

// Empty if there is none.
std::string GetRetryBlocker(const TableMapping& mapping, const TargetTableInspection& inspection,
                            std::span<const Reject> rejects) {
  const auto is_duplicate = [&](const Reject& reject) {
    return reject.table_id == mapping.schema->id && IsDuplicateKey(reject.diagnostic);
  };
  if (std::ranges::any_of(rejects, is_duplicate))
    return "a reject has the key of another source row, which it would overwrite; delete that "
           "reject, or copy the table again with a unique --key";
  if (mapping.load_mode == LoadMode::kAppend)
    return "the new keys of an append are not stored after the run; copy these rows again with "
           "--where";
  if (!inspection.exists) return "the target table does not exist";
  if (!inspection.owner.empty())
    return DescribeOwnershipConflict(mapping.target, inspection.owner).message;
  return {};
}

Batch MakeRetryBatch(const TableSchema& schema, std::span<const Reject> rejects) {
  Batch batch{.from_snapshot = true};
  for (const Reject& reject : rejects) {
    if (reject.table_id != schema.id) continue;
    const TextRowImage& image =
        reject.operation == Operation::kDelete ? reject.before : reject.after;
    batch.changes.push_back(
        {.operation = Operation::kInsert, .after = PackTextImage(schema, image, batch.arena)});
  }
  return batch;
}

}  // namespace

int64_t RetryCopyRejects(Target& target, const Context& context) {
  std::optional<PipelineState> state = target.state().LockAndRead();
  if (!state) return 0;
  const std::vector<TableMapping> mappings = MapToVector(state->tables, MakeRetryMapping);
  const std::vector<TargetTableInspection> inspections = target.Inspect(mappings);
  std::vector<size_t> order(mappings.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const auto rank =
        static_cast<int64_t>(inspections[index].plan.value_or(TablePlan()).foreign_key_group.rank);
    return mappings[index].load_mode == LoadMode::kDelete ? INT64_MAX - rank : rank;
  });

  const std::vector<Reject> rejects = target.rejects().List();
  RunState run_state;
  RejectTracker reject_tracker(target, {}, run_state.start_time);
  for (const size_t index : order) {
    const TableMapping& mapping = mappings[index];
    const Batch batch = MakeRetryBatch(*mapping.schema, rejects);
    if (batch.changes.empty()) continue;
    const std::string name = mapping.schema->name.ToString();
    if (const std::string blocker = GetRetryBlocker(mapping, inspections[index], rejects);
        !blocker.empty()) {
      context.log->Warn(fmt::format("{}: not retried: {}", name, blocker));
      continue;
    }
    run_state.plans[mapping.schema->name] = inspections[index].plan.value_or(TablePlan());
    reject_tracker.Clear(mapping.schema->id);
    ApplyTransaction transaction(
        {target, *context.log, OnError::kSkipRow, run_state, &reject_tracker}, {&mapping, 1},
        state->checkpoint);
    transaction.Write(batch, WriteMode::kLoad);
    transaction.Commit(state->checkpoint,
                       [&] { context.RunStep("retry", [&] { target.state().Commit(*state); }); });
  }
  if (reject_tracker.size() == 0) target.state().Delete();
  target.Close();
  return std::ssize(rejects) - reject_tracker.size();
}

}  // namespace tailrace
