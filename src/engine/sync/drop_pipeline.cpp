#include "engine/sync/drop_pipeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/reconcile/catalog_change_check.h"
#include "engine/reconcile/origin_tracker.h"
#include "engine/reconcile/preflight.h"
#include "engine/sync/unapplied_changes.h"

namespace tailrace {
namespace {

// Returns what `sync` would still apply from the source. Empty if the target is current.
std::string DescribeUnappliedChanges(PipelineState state, Source& source, Target& target,
                                     const Context& context) {
  const SyncOptions options{{.name = state.name}};
  const Subscription subscription = MakeSubscription(state, options);
  const std::unique_ptr<ChangeLog> log = source.OpenLog(subscription);
  if (!log || !state.checkpoint.position) return {};
  const PipelineConnections connections{source, *log, target};
  PreflightCheck preflight(state, options, subscription, connections, *context.log);
  if (preflight.has_log_gap()) {
    context.log->Warn(
        "the pipeline cannot resume from the source's change log, so the target may be missing "
        "changes");
    return {};
  }
  const Position until = preflight.is_log_usable() ? log->GetCurrentPosition() : Position();
  const PipelinePlan pipeline_plan = preflight.Run({}, {});
  if (!pipeline_plan.diagnostics.empty())
    return "the target may be missing changes: " +
           Diagnostic{pipeline_plan.diagnostics[0].message, pipeline_plan.diagnostics[0].location}
               .ToString();
  if (!pipeline_plan.suspended.empty())
    return pipeline_plan.suspended.begin()->second.name.ToString() +
           " is suspended, and has not been loaded";
  for (const TableState& table : pipeline_plan.tables) {
    if (table.needs_load() ||
        (!table.dropped && pipeline_plan.plans.at(table.schema->name).schema_change))
      return table.schema->name.ToString() + " has still to be loaded or altered";
  }
  ConfigureEchoFilter(*log, pipeline_plan.origin, target.info());
  std::string message = "the source has changes that were not yet applied";
  const std::set<size_t> changed = FindChangedTables(
      source, *log, pipeline_plan.tables, *state.checkpoint.position, until, /*max_count=*/1);
  if (!changed.empty()) {
    message += ", such as to " + pipeline_plan.tables[*changed.begin()].schema->name.ToString();
  } else if (FindCatalogChange(pipeline_plan, {}, preflight.selection(), *pipeline_plan.catalog,
                               connections) == CatalogChange::kNone) {
    return {};
  }
  const std::optional<int64_t> retained = log->GetRetainedBytes();
  return retained ? fmt::format("{} ({} of change log)", message, FormatByteSize(*retained))
                  : message;
}

// Returns what the target is missing, according to the stored state.
Diagnostics FindUnfinishedWork(const PipelineState& state) {
  Diagnostics diagnostics;
  if (const int64_t count = state.checkpoint.reject_count; count > 0) {
    diagnostics.push_back({.message = fmt::format("the target is missing the changes of {}",
                                                  FormatCount(count, "unresolved reject")),
                           .hint = "see `tailrace rejects`, and apply them with --retry"});
  }
  for (const TableState& table : state.tables) {
    if (IsCopyRecord(state.name) || table.dropped ||
        (!table.needs_load() && table.queue.empty() && table.suspension_reason.empty()))
      continue;
    diagnostics.push_back({.message = table.suspension_reason.empty()
                                          ? "the initial load is unfinished"
                                          : "the table is suspended, and is missing changes",
                           .location = {.table = table.schema->name.ToString()},
                           .hint = "run `tailrace sync --once`"});
  }
  return diagnostics;
}

}  // namespace

void DropPipeline(Source& source, Target& target, const std::string& name, bool force,
                  const Context& context) {
  const std::optional<PipelineState> state = target.state().LockAndRead();
  if (!state)
    throw Error(ErrorKind::kFatal,
                DescribeUnknownPipeline(name, target.info(), target.state().ListPipelines()));
  context.allowed_risks->Add(state->definition.allowed_risks);
  if (!IsCopyRecord(name) && state->definition.source_identity != source.info().identity)
    ThrowIfAnyError({DescribeSourceMismatch(*state, source.info())});
  Diagnostics diagnostics = FindUnfinishedWork(*state);
  if (!force && diagnostics.empty() && !IsCopyRecord(name)) {
    if (std::string message = DescribeUnappliedChanges(*state, source, target, context);
        !message.empty())
      diagnostics.push_back(
          {.message = std::move(message), .hint = "run `tailrace sync --once` first"});
  }
  for (Diagnostic& diagnostic : diagnostics) {
    diagnostic.code = ErrorCode::kUnfinishedWork;
    if (force)
      context.log->Warn("dropping anyway: " +
                        Diagnostic{diagnostic.message, diagnostic.location}.ToString());
    diagnostic.hint += "; or drop the pipeline anyway with --force";
  }
  if (!force) ThrowIfAnyError(std::move(diagnostics));
  // The source comes first, because only the state identifies the objects to remove there.
  const Subscription subscription{.id = state->definition.id,
                                  .publication = state->definition.selection.publication};
  if (const auto log = IsCopyRecord(name) ? nullptr : source.OpenLog(subscription)) log->Drop();
  context.RunStep("forget", [&] {
    if (std::ranges::any_of(state->tables,
                            [](const TableState& table) { return !table.queue.empty(); })) {
      target.Begin();
      for (const TableState& table : state->tables) target.DropAbandonedLoad(table);
      target.state().CommitRows();
    }
    target.state().Delete();
  });
  target.Close();
}

Diagnostic DescribeUnknownPipeline(const std::string& name, const TargetInfo& target,
                                   const std::vector<PipelineStatus>& pipelines) {
  const std::vector<std::string> names = MapToVector(pipelines, &PipelineStatus::name);
  return {.message = fmt::format("{} has no pipeline '{}'", target.display_name, name),
          .hint = names.empty() ? "check the target; `tailrace slots SOURCE` finds a forgotten slot"
                                : "choose one with --name: " + Join(names),
          .code = ErrorCode::kUnknownPipeline};
}

}  // namespace tailrace
