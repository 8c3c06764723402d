#include "service/api.h"

#include "app/environment.h"
#include "app/json_output.h"
#include "common/map_to_vector.h"

namespace tailrace::service {
namespace {

using app::FormatIsoTime;
using app::ToNullableJson;

constexpr int kNextRunCount = 3;

template <typename T>
Json ToJsonOrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json ToJsonOrNull(const std::optional<WallTime>& time) {
  return time ? Json(FormatIsoTime(*time)) : Json();
}

Json RunToJson(const RunRecord& run) {
  return {{"began_at", FormatIsoTime(run.start_time)},
          {"seconds", run.seconds},
          {"result", ToString(run.run_result.status)},
          {"summary", ToNullableJson(run.run_result.summary)}};
}

Json BuildSummaryJson(const Monitor& pipeline, const MonitorSnapshot& snapshot) {
  const PipelineConfig& config = pipeline.config();
  const PipelineStatus& status = snapshot.status;
  return {{"name", config.name},
          {"command", ToString(config.request.command)},
          {"source", pipeline.source()},
          {"target", pipeline.target()},
          {"state", snapshot.state()},
          {"health", ToString(snapshot.health())},
          {"concern", ToNullableJson(snapshot.GetHealthMessage())},
          {"position", status.checkpoint.position ? Json(status.FormatPosition()) : Json()},
          {"lag_seconds", ToJsonOrNull(snapshot.lag_seconds)},
          {"retained_bytes", ToJsonOrNull(snapshot.retained_bytes)},
          {"changes", status.checkpoint.change_count},
          {"rejects", std::max(status.checkpoint.reject_count, std::ssize(snapshot.rejects))},
          {"restarts", snapshot.restarts},
          {"schedule", config.schedule ? Json(config.schedule->expression()) : Json()},
          {"time_zone", config.schedule ? Json(config.schedule->zone()) : Json()},
          {"running_since", ToJsonOrNull(snapshot.running_since)},
          {"next_run_at", ToJsonOrNull(snapshot.next_run)},
          {"last_run", snapshot.runs.empty() ? Json() : RunToJson(snapshot.runs[0])}};
}

Json TableToJson(const TableStatus& table, bool is_streaming) {
  Json json{{"source", table.source},
            {"target", ToNullableJson(table.target)},
            {"state", app::GetTableStateName(table, is_streaming)},
            {"reason", ToNullableJson(table.suspension_reason)},
            {"rows_copied", table.rows_copied},
            {"rows_estimated", table.estimated_rows > 0 ? Json(table.estimated_rows) : Json()},
            {"changes_read", table.change_count},
            {"collapse_ratio", table.collapsed_row_count > 0
                                   ? Json(static_cast<double>(table.change_count) /
                                          static_cast<double>(table.collapsed_row_count))
                                   : Json()},
            {"fallbacks", table.write_stats.fallbacks},
            {"modes_used", app::ListUsedSendModes(table.write_stats)},
            {"plan", Json::array()},
            {"notes", Json::array()}};
  if (!app::IsPlanned(table)) return json;
  for (const TablePlan::ExplainLine& line : table.plan->GetExplainLines()) {
    json["plan"].push_back({{"subject", line.subject},
                            {"choice", line.choice},
                            {"reason", ToNullableJson(line.reason)}});
  }
  for (const std::string& note : table.plan->warnings) json["notes"].push_back(note);
  for (const std::string& note : table.plan->notes) json["notes"].push_back(note);
  return json;
}

Json SampleToJson(const MetricsSample& sample) {
  const CounterSnapshot& delta = sample.counters;
  Json phases;
  for (size_t phase = 0; phase < kPhases.size() && delta.cycles > 0; ++phase)
    phases[kPhases.at(phase)] = delta.seconds.at(phase) / static_cast<double>(delta.cycles);
  return {{"at", FormatIsoTime(sample.start_time)},
          {"lag_seconds", ToJsonOrNull(sample.lag_seconds)},
          {"changes_per_second", static_cast<double>(delta.changes) / sample.span_seconds},
          {"copied_per_second", static_cast<double>(delta.rows_copied) / sample.span_seconds},
          {"cycle_seconds", phases}};
}

}  // namespace

std::string FormatOverviewJson(const std::deque<Monitor>& pipelines) {
  Json list = Json::array();
  for (const Monitor& pipeline : pipelines)
    list.push_back(BuildSummaryJson(pipeline, pipeline.GetSnapshot()));
  return app::FormatJsonDocument(
      {{"version", app::GetVersion()}, {"now", FormatIsoTime(GetWallTime())}, {"pipelines", list}});
}

std::string FormatDetailsJson(const Monitor& pipeline, TimeWindow window) {
  const MonitorSnapshot snapshot = pipeline.GetSnapshot();
  Json json = BuildSummaryJson(pipeline, snapshot);
  for (const char* list : {"tables", "rejected_rows", "runs", "next_runs"})
    json[list] = Json::array();
  for (const TableStatus& table : snapshot.status.tables)
    json["tables"].push_back(TableToJson(table, snapshot.status.streams_changes));
  for (const Reject& reject : snapshot.rejects)
    json["rejected_rows"].push_back(app::ToJson(reject));
  for (const RunRecord& run : snapshot.runs) {
    json["runs"].push_back(RunToJson(run));
    json["runs"].back()["report"] = ToNullableJson(run.run_result.report);
    json["runs"].back()["errors"] = app::ToJson(run.run_result.problems);
  }
  if (const std::optional<CronSchedule>& schedule = pipeline.config().schedule) {
    for (WallTime due = GetWallTime(); json["next_runs"].size() < kNextRunCount;)
      json["next_runs"].push_back(FormatIsoTime(due = schedule->GetNextTime(due)));
  }
  json["history"] = MapToVector(pipeline.GetSamples(window), SampleToJson);
  return DumpJson(json) + "\n";
}

}  // namespace tailrace::service
