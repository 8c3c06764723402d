#include "cli/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "cli/text_table.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

constexpr Duration kDrawInterval(200);
constexpr Duration kLogInterval(10'000);
constexpr Duration kRateWindow(3000);
constexpr double kMinLoggedLagSeconds = 3;

struct ProgressSample {
  Clock::time_point time;
  int64_t change_count;
};
using ProgressSamples = std::deque<ProgressSample>;

bool IsLoading(const TableStatus& table) { return table.needs_load() && table.copy_seconds > 0; }

std::string FormatLoadRate(const TableStatus& table) {
  if (table.copy_seconds <= 0 || table.rows_copied == 0) return "";
  return FormatWithCommas(
             std::llround(static_cast<double>(table.rows_copied) / table.copy_seconds)) +
         "/s";
}

std::string FormatTableState(const TableStatus& table, bool is_streaming) {
  if (!table.suspension_reason.empty()) return "suspended";
  if (table.dropped) return "dropped";
  if (table.phase == TablePhase::kStreaming) return is_streaming ? "following" : "done";
  const char* activity = is_streaming ? "copying" : "reading";
  if (!IsLoading(table)) return "waiting";
  if (table.rows_copied == 0 || table.estimated_rows <= table.rows_copied) return activity;
  const double fraction_done =
      static_cast<double>(table.rows_copied) / static_cast<double>(table.estimated_rows);
  return fmt::format("{}, {:.0f}%, {} left", activity, std::floor(fraction_done * 100),
                     FormatSeconds(table.copy_seconds * (1 - fraction_done) / fraction_done));
}

std::string FormatSummaryLine(const PipelineStatus& status, ProgressSamples& samples) {
  ProgressSample now{.time = Clock::now(), .change_count = 0};
  for (const TableStatus& table : status.tables) now.change_count += table.change_count;
  samples.push_back(now);
  while (samples.size() > 2 && now.time - samples[1].time >= kRateWindow) samples.pop_front();
  const auto lag = status.GetLagSeconds(GetWallTime());
  if (!lag) {
    return fmt::format(
        "{} of {} {}",
        std::ranges::count(status.tables, TablePhase::kStreaming, &TableStatus::phase),
        FormatCount(std::ssize(status.tables), "table"),
        status.streams_changes ? "copied" : "done");
  }
  const std::chrono::duration<double> span = now.time - samples.front().time;
  const auto applied = static_cast<double>(now.change_count - samples.front().change_count);
  return fmt::format(
      "lag {}; {} applied{}; at {}", FormatSeconds(*lag), FormatCount(now.change_count, "change"),
      applied > 0 ? ", " + FormatWithCommas(std::llround(applied / span.count())) + "/s" : "",
      status.FormatPosition());
}

void DrawProgress(const PipelineStatus& status, ProgressSamples& samples, Console& terminal) {
  std::vector<TableStatus> tables = status.tables;
  const size_t max_rows = std::max<size_t>(Console::GetMaxLines(), 5) - 4;
  if (tables.size() > max_rows) {
    std::ranges::stable_sort(tables, std::greater(), [](const TableStatus& table) {
      return std::pair(IsLoading(table), table.change_count);
    });
    tables.resize(max_rows);
  }
  TextTable rows{{"table", status.streams_changes ? "copied" : "rows", "rate", "changes", "state"}};
  for (const TableStatus& table : tables) {
    rows.push_back({table.source, FormatWithCommas(table.rows_copied), FormatLoadRate(table),
                    FormatWithCommas(table.change_count),
                    FormatTableState(table, status.streams_changes)});
  }
  for (std::vector<std::string>& row : rows) {
    if (!status.streams_changes) row.erase(row.end() - 2);
  }
  std::vector<std::string> lines = AlignColumns(rows, status.streams_changes ? "lrrrl" : "lrrl");
  lines.insert(lines.begin(), "");
  if (const size_t hidden_count = status.tables.size() - tables.size()) {
    lines.push_back(fmt::format("and {} more", hidden_count));
  }
  lines.push_back(FormatSummaryLine(status, samples));
  terminal.Draw(std::move(lines));
}

void LogProgress(const PipelineStatus& status, ProgressSamples& samples, Logger& log) {
  const auto copying = std::ranges::find_if(status.tables, IsLoading);
  if (copying != status.tables.end()) {
    log.Info(fmt::format("{}: {} at {}; {}", copying->source,
                         FormatCount(copying->rows_copied, "row"), FormatLoadRate(*copying),
                         FormatTableState(*copying, status.streams_changes)));
    return;
  }
  const int64_t previous_change_count = samples.empty() ? 0 : samples.back().change_count;
  const std::string summary = FormatSummaryLine(status, samples);
  const bool is_lagging = status.GetLagSeconds(GetWallTime()) >= kMinLoggedLagSeconds;
  if (samples.back().change_count != previous_change_count || is_lagging) log.Info(summary);
}

}  // namespace

std::jthread StartProgressReporter(const SharedStatus& shared_status, Logger& log,
                                   Console* terminal) {
  const bool draws = terminal != nullptr && terminal->is_terminal();
  return std::jthread([&shared_status, &log, terminal, draws](const std::stop_token& stop) {
    ProgressSamples samples;
    while (SleepUnlessStopped(stop, draws ? kDrawInterval : kLogInterval)) {
      const PipelineStatus status = shared_status.Read();
      if (status.tables.empty()) continue;
      if (draws) {
        DrawProgress(status, samples, *terminal);
      } else {
        LogProgress(status, samples, log);
      }
    }
    if (draws) terminal->Draw({});
  });
}

}  // namespace tailrace::cli
