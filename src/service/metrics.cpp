#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <ranges>

#include "app/environment.h"
#include "app/json_output.h"
#include "service/api.h"

namespace tailrace::service {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

using MetricFamilies = std::map<std::string, prometheus::MetricFamily>;

// The metric is a counter if `name` ends in _total, and otherwise a gauge.
void AddMetric(MetricFamilies& families, const std::string& name, const char* help, Labels labels,
               double value) {
  prometheus::MetricFamily& family = families[name];
  family.name = "tailrace_" + name;
  family.help = help;
  family.type =
      name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
  // One label that is not UTF-8 would fail the whole scrape.
  for (auto& label : labels) label.value = Json::parse(DumpJson(label.value)).get<std::string>();
  family.metric.push_back({.label = std::move(labels), .counter = {value}, .gauge = {value}});
}

struct PipelineMetrics {
  const std::string& pipeline;
  MetricFamilies& families;

  void Add(const char* name, const char* help, auto value, Labels labels = {}) const {
    labels.insert(labels.begin(), {"pipeline", pipeline});
    AddMetric(families, name, help, std::move(labels), static_cast<double>(value));
  }

  void AddTime(const char* name, const char* help, const std::optional<WallTime>& time) const {
    if (time) Add(name, help, std::chrono::duration<double>(time->time_since_epoch()).count());
  }

  void AddRuns(MonitorSnapshot& snapshot) const {
    Add("pipeline_failing", "1 if the pipeline has failed, or cannot reach its source or target.",
        snapshot.health() == Health::kFailing);
    Add("pipeline_warning",
        "1 if the pipeline is late, has rejected rows or suspended tables, or has found "
        "differences.",
        snapshot.health() == Health::kWarning);
    Add("pipeline_running", "1 while a run is in progress.", snapshot.running_since.has_value());
    Add("restarts_total", "Restarts after a failure.", snapshot.restarts);
    for (const RunStatus result :
         {RunStatus::kDone, RunStatus::kIncomplete, RunStatus::kFailed, RunStatus::kSkipped}) {
      Add("runs_total", "Runs that have ended, or were skipped.", snapshot.run_counts[result],
          {{"result", ToString(result)}});
    }
    AddTime("last_success_timestamp_seconds", "When the last fully successful run ended.",
            snapshot.last_success);
    AddTime("next_run_timestamp_seconds", "When the next run starts.", snapshot.next_run);
  }

  void AddSync(const MonitorSnapshot& snapshot) const {
    const PipelineStatus& status = snapshot.status;
    if (const auto& lag = snapshot.lag_seconds)
      Add("lag_seconds", "How far the target is behind the source.", *lag);
    if (snapshot.retained_bytes)
      Add("source_retained_bytes", "Bytes of write-ahead log that the source retains.",
          *snapshot.retained_bytes);
    Add("rejected_rows", "Rejected changes stored in the target.", status.checkpoint.reject_count);
    const CounterSnapshot counters = GetCounters(status);
    Add("changes_total", "Changes applied.", counters.changes);
    Add("cycles_total", "Cycles that contained changes.", counters.cycles);
    for (size_t phase = 0; phase < kPhases.size(); ++phase) {
      Add("cycle_seconds_total", "Time spent in each phase of the cycles that contained changes.",
          counters.seconds.at(phase), {{"phase", kPhases.at(phase)}});
    }
    std::map<std::string, int64_t> states{{"copying", 0}, {"following", 0}, {"set-aside", 0}};
    // A feed may have the same table name in several databases.
    std::set<std::string> seen_names;
    for (const TableStatus& table : status.tables) {
      ++states[app::GetTableStateName(table, /*is_streaming=*/true)];
      if (seen_names.insert(table.source).second) AddTable(table);
    }
    for (const auto& [state, count] : states)
      Add("tables", "The pipeline's tables.", count, {{"state", state}});
  }

  void AddTable(const TableStatus& table) const {
    const Labels labels{{"table", table.source}};
    Add("table_copied_rows", "Rows in the table's latest initial load.", table.rows_copied, labels);
    Add("table_changes_total", "Changes applied.", table.change_count, labels);
    Add("table_collapsed_rows_total", "Rows remaining after changes were collapsed per key.",
        table.collapsed_row_count, labels);
    Add("table_fallbacks_total", "Times that a batch fell back to a slower insert method.",
        table.write_stats.fallbacks, labels);
  }
};

}  // namespace

std::string FormatMetrics(const std::deque<Monitor>& pipelines) {
  MetricFamilies families;
  AddMetric(families, "build_info", "The release.", {{"version", app::GetVersion()}}, 1);
  for (const Monitor& pipeline : pipelines) {
    MonitorSnapshot snapshot = pipeline.GetSnapshot();
    const PipelineMetrics metrics{pipeline.config().name, families};
    metrics.AddRuns(snapshot);
    if (pipeline.config().is_sync()) metrics.AddSync(snapshot);
  }
  return prometheus::TextSerializer().Serialize(
      std::ranges::to<std::vector>(std::views::values(families)));
}

}  // namespace tailrace::service
