#include "cli/commands.h"

#include <cstdio>

#include "app/endpoints.h"
#include "cli/arguments.h"
#include "cli/reports.h"
#include "cli/transfer_commands.h"
#include "copy/reject_retry.h"
#include "engine/sync/drop_pipeline.h"
#include "engine/sync/reject_retry.h"
#include "service/server.h"

namespace tailrace::cli {
namespace {

Format GetFormat(const app::Request& request) {
  return request.json ? Format::kJson : Format::kText;
}

std::unique_ptr<Target> OpenPipelineTarget(app::Request request, const std::string& pipeline,
                                           const Context& context) {
  request.sync.name = pipeline;
  return app::MakeConnectorFactory(request).target(context);
}

ExitCode RunTransfer(const app::Request& request, const Context& context, Console& console) {
  std::deque<service::Monitor> pipelines;
  service::Monitor& monitor =
      pipelines.emplace_back(service::PipelineConfig{request.sync.name, request});
  monitor.BeginRun(/*after_failure=*/false);
  std::optional<service::Server> server;
  if (request.listen.address) server.emplace(request.listen, pipelines, console);
  const service::RunResult run_result =
      ExecuteTransfer(request, context, monitor.shared_status(), &console);
  Print(run_result.report);
  for (const Diagnostic& problem : run_result.problems) console.Fail(problem);
  return ToExitCode(run_result.status);
}

ExitCode ShowPlan(const app::Request& request, const Context& context) {
  service::LoadAccessToken(request.listen);
  const PipelinePlan plan = PlanTransfer(request, context);
  Print(FormatPlanReport(plan, request.verbose, GetFormat(request)));
  return plan.diagnostics.empty() ? ExitCode::kSuccess : ExitCode::kFailed;
}

ExitCode ShowOrRetryRejects(const app::Request& request, const Context& context) {
  std::vector<PipelineRejects> pipeline_rejects;
  bool has_rejects = false;
  for (const PipelineStatus& pipeline : ListSelectedPipelines(request, context)) {
    const auto target = OpenPipelineTarget(request, pipeline.name, context);
    target->state().Read();
    PipelineRejects& rejects = pipeline_rejects.emplace_back(
        PipelineRejects{.name = pipeline.name, .rejects = target->rejects().List()});
    if (request.retry && !rejects.rejects.empty()) {
      rejects.resolved_count =
          (IsCopyRecord(pipeline.name) ? RetryCopyRejects : RetryRejects)(*target, context);
      rejects.rejects = target->rejects().List();
    }
    has_rejects = has_rejects || !rejects.rejects.empty();
  }
  Print(FormatRejectsReport(pipeline_rejects, request.retry, GetFormat(request)));
  return request.retry && has_rejects ? ExitCode::kIncomplete : ExitCode::kSuccess;
}

ExitCode ShowStatus(const app::Request& request, const Context& context) {
  std::vector<PipelineStatus> pipelines = ListSelectedPipelines(request, context);
  for (PipelineStatus& pipeline : pipelines) {
    if (!pipeline.running) continue;
    const auto target = OpenPipelineTarget(request, pipeline.name, context);
    pipeline.as_of_is_live = target->locks().IsLocked(AdvisoryLockKind::kLagging);
  }
  Print(FormatStatusReport(pipelines, GetFormat(request)));
  return ExitCode::kSuccess;
}

ExitCode ShowOrDropSlots(const app::Request& request, Source& source) {
  if (const auto& slot = request.slot_to_drop) {
    source.DropReplicationSlot(*slot);
    Print(FormatDropReport("slot", *slot, GetFormat(request)));
  } else {
    Print(FormatSlotsReport(source.ListReplicationSlots(), GetFormat(request)));
  }
  return ExitCode::kSuccess;
}

ExitCode RunDrop(const app::Request& request, const ConnectorFactory& connectors,
                 const Context& context) {
  const auto source = connectors.source(context);
  const auto target = connectors.target(context);
  DropPipeline(*source, *target, request.sync.name, request.force, context);
  Print(FormatDropReport("pipeline", request.sync.name, GetFormat(request)));
  return ExitCode::kSuccess;
}

}  // namespace

ExitCode RunCommand(const app::Request& request, const Context& context, Console& console) {
  using enum app::Command;
  context.allowed_risks->Add(request.sync.allowed_risks);
  // Also validates the endpoints for the commands that make their own factories.
  const ConnectorFactory connectors = app::MakeConnectorFactory(request);
  if (request.command == kRun) return RunPipelinesFile(request, context);
  if (request.command == kRejects) return ShowOrRetryRejects(request, context);
  if (request.command == kStatus) return ShowStatus(request, context);
  if (request.command == kSlots) return ShowOrDropSlots(request, *connectors.source(context));
  if (request.command == kDrop) return RunDrop(request, connectors, context);
  if (request.command == kCompletion) {
    Print(GenerateCompletionScript(request.argument));
    return ExitCode::kSuccess;
  }
  return request.dry_run ? ShowPlan(request, context) : RunTransfer(request, context, console);
}

ExitCode ToExitCode(service::RunStatus result) {
  if (result == service::RunStatus::kDone) return ExitCode::kSuccess;
  return result == service::RunStatus::kIncomplete ? ExitCode::kIncomplete : ExitCode::kFailed;
}

void Print(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace tailrace::cli
