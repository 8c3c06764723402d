#include "cli/transfer_commands.h"

#include <algorithm>

#include "app/endpoints.h"
#include "app/redaction.h"
#include "cli/progress.h"
#include "cli/reports.h"
#include "copy/copy_runner.h"
#include "engine/runtime/health_reporting.h"
#include "engine/sync/drop_pipeline.h"
#include "engine/sync/sync_runner.h"
#include "verify/verify.h"

namespace tailrace::cli {
namespace {

using service::RunResult;
using service::RunStatus;

// Uses the last line of the text report as the summary.
RunResult MakeRunResult(bool is_complete, const app::Request& request,
                        const std::function<std::string(Format)>& format_report) {
  const std::string text = format_report(Format::kText);
  const size_t last_line_start = text.rfind('\n', text.size() - 2) + 1;
  return {.status = is_complete ? RunStatus::kDone : RunStatus::kIncomplete,
          .summary = text.substr(last_line_start, text.size() - 1 - last_line_start),
          .report = request.json ? format_report(Format::kJson) : text};
}

// The `recopy` of a pipelines file is applied once, not at every restart.
SyncOptions RemoveAppliedRecopy(SyncOptions options, const ConnectorFactory& connectors,
                                const Context& context) {
  if (!options.recopy_in_file || options.recopy.empty()) return options;
  const std::optional<PipelineState> state = connectors.target(context)->state().Read();
  if (state && state->definition.applied_recopy == options.recopy) options.recopy.clear();
  return options;
}

SyncResult SyncAndReportHealth(const app::Request& request, const Context& context,
                               SharedStatus& shared_status) {
  const ConnectorFactory connectors = app::MakeConnectorFactory(request);
  const auto feed = app::ParseFeed(request);
  try {
    const SyncOptions options = RemoveAppliedRecopy(request.sync, connectors, context);
    const std::jthread lag_reporter = StartLagReporter(connectors, shared_status, context);
    return feed ? feed::Sync(*feed, connectors, options, context, shared_status)
                : Sync(connectors, options, context, shared_status);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUsage && error.kind() != ErrorKind::kFenced &&
        error.kind() != ErrorKind::kStopped)
      StoreLastError(connectors, request.sync.name, app::Redact(error.diagnostics()[0].ToString()),
                     shared_status, context);
    throw;
  }
}

RunResult RunSync(const app::Request& request, const Context& context,
                  SharedStatus& shared_status) {
  const Clock::time_point start_time = Clock::now();
  const SyncResult result = SyncAndReportHealth(request, context, shared_status);
  const PipelineStatus status = shared_status.Read();
  const bool is_complete = result.suspended_tables.empty() && status.CountRejected() == 0 &&
                           ListTablesRetainingExcludedColumns(status).empty();
  RunResult run_result = MakeRunResult(is_complete, request, [&](Format format) {
    return FormatSyncReport(status, result, SecondsSince(start_time), format);
  });
  if (result.interrupted && request.sync.once) {
    run_result.status = RunStatus::kInterrupted;
    run_result.problems = {{.message = "interrupted before catching up",
                            .hint = "run the same command again to resume",
                            .code = ErrorCode::kInterrupted}};
  }
  return run_result;
}

RunResult RunCopy(const app::Request& request, const Context& context,
                  SharedStatus& shared_status) {
  const Clock::time_point start_time = Clock::now();
  const CopyResult result =
      Copy(app::MakeConnectorFactory(request), request.sync, request.copy, context, shared_status);
  const auto is_incomplete = [](const TableResult& table) {
    return !table.suspension_reason.empty() || table.stats.rejected > 0;
  };
  const auto has_added_rows = [](const TableResult& table) {
    return (table.mode == LoadMode::kAdd || table.mode == LoadMode::kAppend) &&
           table.outcome != TableCopyStatus::kNotStarted &&
           table.outcome != TableCopyStatus::kRolledBack;
  };
  RunResult run_result = MakeRunResult(
      std::ranges::none_of(result.tables, is_incomplete), request,
      [&](Format format) { return FormatCopyReport(result, SecondsSince(start_time), format); });
  if (!result.failure.empty()) run_result.status = RunStatus::kFailed;
  run_result.problems = result.failure;
  run_result.is_retry_safe = std::ranges::none_of(result.tables, has_added_rows);
  return run_result;
}

RunResult RunVerify(app::Request request, const Context& context, SharedStatus& shared_status) {
  const Clock::time_point start_time = Clock::now();
  // --name is optional if the target has exactly one pipeline.
  if (const std::vector<PipelineStatus> pipelines = ListSelectedPipelines(request, context);
      pipelines.size() == 1)
    request.sync.name = pipelines[0].name;
  const std::vector<TableDiff> tables = Verify(app::MakeConnectorFactory(request), request.sync,
                                               request.verify, context, shared_status);
  const auto is_consistent = [](const TableDiff& table) {
    return table.is_equal() || table.repaired;
  };
  return MakeRunResult(std::ranges::all_of(tables, is_consistent), request, [&](Format format) {
    return FormatVerifyReport(tables, SecondsSince(start_time), format);
  });
}

}  // namespace

RunResult ExecuteTransfer(const app::Request& request, const Context& context,
                          SharedStatus& shared_status, Console* terminal) {
  const std::jthread progress = StartProgressReporter(shared_status, *context.log, terminal);
  if (request.command == app::Command::kSync) return RunSync(request, context, shared_status);
  if (request.command == app::Command::kCopy) return RunCopy(request, context, shared_status);
  return RunVerify(request, context, shared_status);
}

PipelinePlan PlanTransfer(const app::Request& request, const Context& context) {
  const ConnectorFactory connectors = app::MakeConnectorFactory(request);
  if (request.command == app::Command::kCopy)
    return DryRunCopy(connectors, request.sync, request.copy, context);
  const auto feed = app::ParseFeed(request);
  const SyncOptions options = RemoveAppliedRecopy(request.sync, connectors, context);
  return feed ? feed::DryRun(*feed, connectors, options, context)
              : DryRun(connectors, options, context);
}

std::vector<PipelineStatus> ListSelectedPipelines(const app::Request& request,
                                                  const Context& context) {
  const auto target = app::MakeConnectorFactory(request).target(context);
  std::vector<PipelineStatus> pipelines = target->state().ListPipelines();
  if (request.command != app::Command::kRejects) {
    std::erase_if(pipelines,
                  [](const PipelineStatus& pipeline) { return IsCopyRecord(pipeline.name); });
  }
  if (!request.has_name) return pipelines;
  const std::string& name = request.sync.name;
  std::vector<PipelineStatus> selected = pipelines;
  std::erase_if(selected, [&](const PipelineStatus& pipeline) {
    return pipeline.name != name && pipeline.name != GetCopyPipelineName(name);
  });
  if (selected.empty())
    throw Error(ErrorKind::kFatal, DescribeUnknownPipeline(name, target->info(), pipelines));
  return selected;
}

}  // namespace tailrace::cli
