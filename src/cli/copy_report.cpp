#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "app/json_output.h"
#include "cli/reports.h"
#include "cli/text_table.h"
#include "common/map_to_vector.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

const char* GetName(TableCopyStatus outcome) {
  constexpr std::array kNames{"not-started", "rolled-back", "cleared", "partly-committed",
                              "committed",   "left-alone",  "unknown"};
  return kNames.at(static_cast<size_t>(outcome));
}

Json TableResultToJson(const TableResult& table) {
  const WriteStats& stats = table.stats;
  return {{"source", table.source},
          {"target", table.target},
          {"mode", table.mode == LoadMode::kAdd ? Json() : Json(GetName(table.mode))},
          {"outcome", GetName(table.outcome)},
          {"read", table.rows_read},
          {"inserted", stats.inserted},
          {"updated", stats.updated},
          {"deleted", stats.deleted},
          {"discarded", stats.discarded},
          {"rejected", stats.rejected},
          {"seconds", table.seconds},
          {"set_aside", app::ToNullableJson(table.suspension_reason)}};
}

std::string FormatCopySummary(const CopyResult& result, double seconds) {
  using enum TableCopyStatus;
  WriteStats total;
  for (const TableResult& table : result.tables) total += table.stats;
  const auto count = [&](TableCopyStatus outcome) {
    return std::ranges::count(result.tables, outcome, &TableResult::outcome);
  };
  const std::string tables = FormatCount(count(kCopied), "table");
  if (result.failure.empty()) {
    return fmt::format("copied {} in {}{}", tables, FormatSeconds(seconds),
                       total.rejected == 0 ? ""
                                           : fmt::format("; rejected {}: see `tailrace rejects`",
                                                         FormatCount(total.rejected, "row")));
  }
  if (count(kUnknown) > 0) return "failed: the counts include only what is known to be committed";
  if (count(kCopied) + count(kPartial) + count(kCleared) == 0)
    return "failed: nothing was committed";
  return fmt::format(
      "failed: {} fully committed; all counts except rows read refer to committed rows", tables);
}

}  // namespace

std::string FormatCopyReport(const CopyResult& result, double seconds, Format format) {
  if (format == Format::kJson) {
    Json json{{"tables", MapToVector(result.tables, TableResultToJson)}, {"seconds", seconds}};
    if (!result.failure.empty()) json["errors"] = app::ToJson(result.failure);
    return app::FormatJsonDocument(json);
  }
  TextTable rows{{"table", "mode", "read", "inserted", "updated", "deleted", "discarded",
                  "rejected", "time", "outcome"}};
  std::string reasons;
  for (const TableResult& table : result.tables) {
    const WriteStats& stats = table.stats;
    rows.push_back({table.source, table.mode == LoadMode::kAdd ? "-" : GetName(table.mode),
                    FormatWithCommas(table.rows_read), FormatWithCommas(stats.inserted),
                    FormatWithCommas(stats.updated), FormatWithCommas(stats.deleted),
                    FormatWithCommas(stats.discarded), FormatWithCommas(stats.rejected),
                    FormatSecondsOrDash(table.seconds), GetName(table.outcome)});
    reasons += FormatSuspensionLine(table.source, table.suspension_reason);
  }
  return FormatTextTable(rows, "llrrrrrrrl") + reasons + FormatCopySummary(result, seconds) + "\n";
}

}  // namespace tailrace::cli
