#include <fmt/format.h>

#include <filesystem>

#include "app/endpoints.h"
#include "app/json_output.h"
#include "app/redaction.h"
#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/text_table.h"
#include "cli/transfer_commands.h"
#include "service/api.h"
#include "service/interpolation.h"
#include "service/runner.h"
#include "service/server.h"

namespace tailrace::cli {
namespace {

namespace fs = std::filesystem;
using service::PipelineConfig;

PipelinePlan CheckVerification(const app::Request& request, std::span<const PipelineConfig> configs,
                               const Context& context) {
  app::MakeConnectorFactory(request).source(context)->List();
  // Such a pipeline may still create the target.
  const auto writes_target = [&](const PipelineConfig& config) {
    return config.request.command != app::Command::kVerify &&
           config.request.target == request.target;
  };
  if (std::ranges::any_of(configs, writes_target))
    return {.notes = {"the source can be read, and another pipeline loads the target"}};
  ListSelectedPipelines(request, context);
  return {.notes = {"the source and the target can be read"}};
}

PipelinePlan CheckPipeline(const PipelineConfig& config, std::span<const PipelineConfig> configs,
                           const Context& context) {
  service::PrefixLogger log(config.name, *context.log);
  const Context pipeline_context{&log, context.stop};
  pipeline_context.allowed_risks->Add(config.request.sync.allowed_risks);
  try {
    return config.request.command == app::Command::kVerify
               ? CheckVerification(config.request, configs, pipeline_context)
               : PlanTransfer(config.request, pipeline_context);
  } catch (const Error& error) {
    context.ThrowIfStopped();
    return {.diagnostics = error.diagnostics()};
  }
}

ExitCode CheckAllPipelines(std::span<const PipelineConfig> configs, const app::Request& request,
                           const Context& context) {
  Json list = Json::array();
  std::vector<std::string> failed_names;
  for (const PipelineConfig& config : configs) {
    const PipelinePlan plan = CheckPipeline(config, configs, context);
    if (!plan.diagnostics.empty()) failed_names.push_back(config.name);
    const std::string next_run_time =
        config.schedule ? app::FormatIsoTime(config.schedule->GetNextTime(GetWallTime())) : "";
    if (request.json) {
      list.push_back({{"name", config.name},
                      {"command", ToString(config.request.command)},
                      {"next_run_at", app::ToNullableJson(next_run_time)}});
      list.back().update(Json::parse(FormatPlanReport(plan, request.verbose, Format::kJson)));
    } else {
      Print(fmt::format("== {}: {}{}\n{}\n", EscapeControlCharacters(config.name),
                        ToString(config.request.command),
                        next_run_time.empty() ? "" : ", next at " + next_run_time,
                        FormatPlanReport(plan, request.verbose, Format::kText)));
    }
  }
  Print(request.json
            ? app::FormatJsonDocument({{"pipelines", list}})
            : fmt::format("checked {}: {}\n", FormatCount(std::ssize(configs), "pipeline"),
                          failed_names.empty()
                              ? "ready"
                              : "problems in " + EscapeControlCharacters(Join(failed_names))));
  return failed_names.empty() ? ExitCode::kSuccess : ExitCode::kFailed;
}

std::string FormatLastRuns(const std::deque<service::Monitor>& pipelines) {
  TextTable rows{{"pipeline", "last run", ""}};
  for (const service::Monitor& pipeline : pipelines) {
    const std::deque<service::RunRecord> runs = pipeline.GetSnapshot().runs;
    const auto last = std::ranges::find_if(runs, [](const service::RunRecord& run) {
      return run.run_result.status != service::RunStatus::kSkipped;
    });
    const bool has_run = last != runs.end();
    rows.push_back({pipeline.config().name, has_run ? ToString(last->run_result.status) : "none",
                    has_run ? app::Redact(last->run_result.summary) : ""});
  }
  return FormatTextTable(rows, "lll");
}

}  // namespace

ExitCode RunPipelinesFile(const app::Request& request, const Context& context) {
  const std::string text = service::ReadSmallFile(request.argument);
  app::ListenOptions listen = request.listen;
  if (listen.token_file) listen.token_file = fs::absolute(*listen.token_file);
  // Resolves relative paths against the directory of the pipelines file, so that they do not depend
  // on the working directory. A pipe has no directory.
  const fs::path directory = fs::absolute(request.argument).parent_path();
  if (fs::is_regular_file(request.argument) && directory != "/dev") fs::current_path(directory);

  const service::PipelinesFile file = service::ParsePipelinesFile(text, request.argument);
  if (!listen.address) listen.address = file.listen.address;
  if (!listen.token_file) listen.token_file = file.listen.token_file;
  if (request.dry_run) {
    service::LoadAccessToken(listen);
    return CheckAllPipelines(file.pipelines, request, context);
  }

  std::deque<service::Monitor> pipelines(file.pipelines.begin(), file.pipelines.end());
  std::optional<service::Server> server;
  if (listen.address) server.emplace(listen, pipelines, *context.log);
  std::mutex duckdb_transfer_mutex;
  const auto run_pipeline = [&](const app::Request& pipeline_request,
                                const Context& pipeline_context, SharedStatus& shared_status) {
    // Two concurrent DuckDB-to-DuckDB transfers could deadlock on their file locks.
    std::unique_lock lock(duckdb_transfer_mutex, std::defer_lock);
    if (app::LocksFile(pipeline_request.source) && app::LocksFile(*pipeline_request.target))
      lock.lock();
    return ExecuteTransfer(pipeline_request, pipeline_context, shared_status, /*terminal=*/nullptr);
  };
  const service::RunStatus worst_status = service::RunPipelines(pipelines, run_pipeline, context);
  Print(request.json ? service::FormatOverviewJson(pipelines) : FormatLastRuns(pipelines));
  return ToExitCode(worst_status);
}

}  // namespace tailrace::cli
