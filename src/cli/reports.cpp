#include "cli/reports.h"

#include <fmt/format.h>

#include "app/json_output.h"
#include "cli/console.h"
#include "cli/text_table.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

Json BuildRunSummaryJson(const PipelineStatus& status) {
  Json tables = Json::array();
  for (const TableStatus& table : status.tables) {
    const WriteStats& stats = table.write_stats;
    tables.push_back(
        {{"source", table.source},
         {"changes_read", table.change_count},
         {"rows_written", stats.written},
         {"rows_discarded", stats.discarded},
         {"rows_rejected", stats.rejected},
         {"mode_planned",
          app::IsPlanned(table) ? Json(GetName(app::GetPlannedSendMode(table))) : Json()},
         {"modes_used", app::ListUsedSendModes(stats)},
         {"seconds",
          {{"copy", table.copy_seconds},
           {"collapse", stats.collapse_seconds},
           {"load", stats.load_seconds},
           {"apply", stats.apply_seconds}}}});
  }
  return tables;
}

// Omits the tables that had neither changes nor an initial load.
std::string FormatRunSummary(const PipelineStatus& status) {
  TextTable rows{{"table", "changes read", "written", "discarded", "rejected", "planned", "used",
                  "copy", "collapse", "load", "apply"}};
  for (const TableStatus& table : status.tables) {
    const WriteStats& stats = table.write_stats;
    if (table.change_count == 0 && table.copy_seconds == 0) continue;
    rows.push_back(
        {table.source, FormatWithCommas(table.change_count), FormatWithCommas(stats.written),
         FormatWithCommas(stats.discarded), FormatWithCommas(stats.rejected),
         GetName(app::GetPlannedSendMode(table)),
         stats.modes.empty() ? "-" : Join(app::ListUsedSendModes(stats)),
         FormatSecondsOrDash(table.copy_seconds), FormatSecondsOrDash(stats.collapse_seconds),
         FormatSecondsOrDash(stats.load_seconds), FormatSecondsOrDash(stats.apply_seconds)});
  }
  return rows.size() > 1 ? FormatTextTable(rows, "lrrrrllrrrr") : "";
}

Json AsJson(const PipelineStatus& status) {
  Json tables = Json::array();
  for (const TableStatus& table : status.tables) {
    tables.push_back({{"source", table.source},
                      {"target", table.target},
                      {"state", app::GetTableStateName(table, status.streams_changes)},
                      {"rows_copied", table.rows_copied},
                      {"reason", app::ToNullableJson(table.suspension_reason)}});
  }
  const auto lag = status.GetLagSeconds(GetWallTime());
  const Checkpoint& checkpoint = status.checkpoint;
  return {{"name", status.name},
          {"source", status.source},
          {"running", status.running},
          {"last_error", app::ToNullableJson(status.last_error)},
          {"position", checkpoint.position ? Json(status.FormatPosition()) : Json()},
          {"lag_seconds", lag ? Json(*lag) : Json()},
          {"checkpoint_at", app::FormatIsoTime(checkpoint.written_at)},
          {"changes", checkpoint.change_count},
          {"rejects", checkpoint.reject_count},
          {"tables", tables}};
}

std::string ToText(const PipelineStatus& status) {
  const auto lag = status.GetLagSeconds(GetWallTime());
  const TextTable properties{
      {"pipeline", fmt::format("{} ({})", status.name,
                               status.running              ? "running"
                               : status.last_error.empty() ? "not running"
                                                           : "not running: failed")},
      {"source", status.source},
      {"position", fmt::format("{}, stored at {}", status.FormatPosition(),
                               app::FormatIsoTime(status.checkpoint.written_at))},
      {"lag", lag ? FormatSeconds(*lag) : "unknown until every table is copied"},
      {"changes", FormatWithCommas(status.checkpoint.change_count)},
      {"rejects", FormatWithCommas(status.checkpoint.reject_count)}};
  std::string reasons =
      status.last_error.empty() ? "" : FormatLine("the last run failed: " + status.last_error);
  TextTable tables{{"table", "target", "state", "rows copied"}};
  for (const TableStatus& table : status.tables) {
    tables.push_back({table.source, table.target,
                      app::GetTableStateName(table, status.streams_changes),
                      FormatWithCommas(table.rows_copied)});
    reasons += FormatSuspensionLine(table.source, table.suspension_reason);
  }
  return FormatTextTable(properties, "ll") + "\n" + FormatTextTable(tables, "lllr") + reasons;
}

const char* GetSlotStateName(const ReplicationSlotInfo& slot) {
  if (slot.lost) return "lost";
  return slot.active ? "active" : "inactive";
}

Json ImageToJson(const TextRowImage& image) {
  return image.empty() ? Json() : Json::parse(ToJson(image));
}

}  // namespace

std::vector<std::string> ListTablesRetainingExcludedColumns(const PipelineStatus& status) {
  std::vector<std::string> names;
  for (const TableStatus& table : status.tables) {
    if (table.plan && table.plan->retains_excluded_columns) names.push_back(table.source);
  }
  return names;
}

std::string FormatSyncReport(const PipelineStatus& status, const SyncResult& result, double seconds,
                             Format format) {
  const std::vector<std::string> retaining = ListTablesRetainingExcludedColumns(status);
  const int64_t rejected = status.CountRejected();
  if (format == Format::kJson) {
    PipelineStatus final_status = status;
    final_status.running = false;
    Json json = AsJson(final_status);
    json["run"] = {{"rows_copied", result.rows_copied},
                   {"changes", result.changes},
                   {"seconds", seconds},
                   {"interrupted", result.interrupted},
                   {"set_aside", result.suspended_tables},
                   {"retains_excluded_columns", retaining},
                   {"rejected", rejected},
                   {"tables", BuildRunSummaryJson(status)}};
    return app::FormatJsonDocument(json);
  }
  return FormatRunSummary(status) +
         FormatLine(fmt::format(
             "{}: {} copied and {} applied in {}; position {}{}{}{}",
             result.interrupted ? "stopped" : "caught up", FormatCount(result.rows_copied, "row"),
             FormatCount(result.changes, "change"), FormatSeconds(seconds), status.FormatPosition(),
             rejected == 0 ? "" : "; rejected: " + FormatWithCommas(rejected),
             result.suspended_tables.empty() ? "" : "; suspended: " + Join(result.suspended_tables),
             retaining.empty() ? "" : "; excluded columns remain in: " + Join(retaining)));
}

std::string FormatRejectsReport(std::span<const PipelineRejects> pipelines, bool retried,
                                Format format) {
  Json list = Json::array();
  std::string text;
  int64_t applied = 0;
  for (const PipelineRejects& pipeline : pipelines) {
    applied += pipeline.resolved_count;
    TextTable rows{{"table", "row", "change", "column", "at", "reason"}};
    for (const Reject& reject : pipeline.rejects) {
      const ErrorLocation& location = reject.diagnostic.location;
      rows.push_back({location.table, location.key, GetName(reject.operation), location.column,
                      app::FormatIsoTime(reject.rejected_at), reject.diagnostic.message});
      if (format != Format::kJson) continue;
      Json json{{"pipeline", pipeline.name}};
      json.update(app::ToJson(reject));
      json["old_row"] = ImageToJson(reject.before);
      json["new_row"] = ImageToJson(reject.after);
      list.push_back(json);
    }
    if (pipeline.rejects.empty()) continue;
    if (pipelines.size() > 1) text += FormatLine(fmt::format("pipeline '{}'", pipeline.name));
    text += FormatTextTable(rows, "llllll");
  }
  if (format == Format::kJson) {
    Json json{{"rejects", list}};
    if (retried) json["applied"] = applied;
    return app::FormatJsonDocument(json);
  }
  if (text.empty()) text = retried ? "no rejects are left\n" : "no rejects\n";
  return retried ? fmt::format("applied {}\n{}", FormatCount(applied, "change"), text) : text;
}

std::string FormatStatusReport(std::span<const PipelineStatus> pipelines, Format format) {
  Json list = Json::array();
  std::vector<std::string> texts;
  for (const PipelineStatus& status : pipelines) {
    list.push_back(AsJson(status));
    texts.push_back(ToText(status));
  }
  if (format == Format::kJson) return app::FormatJsonDocument({{"pipelines", list}});
  return texts.empty() ? "no pipelines\n" : Join(texts, "\n");
}

std::string FormatSlotsReport(std::span<const ReplicationSlotInfo> slots, Format format) {
  Json list = Json::array();
  TextTable rows{{"slot", "database", "state", "WAL retained"}};
  for (const ReplicationSlotInfo& slot : slots) {
    list.push_back({{"name", slot.name},
                    {"database", slot.database},
                    {"state", GetSlotStateName(slot)},
                    {"retained_bytes", slot.retained_bytes}});
    rows.push_back(
        {slot.name, slot.database, GetSlotStateName(slot), FormatByteSize(slot.retained_bytes)});
  }
  if (format == Format::kJson) return app::FormatJsonDocument({{"slots", list}});
  return slots.empty() ? "no slots\n" : FormatTextTable(rows, "lllr");
}

std::string FormatDropReport(const std::string& object_type, const std::string& name,
                             Format format) {
  if (format == Format::kJson) return app::FormatJsonDocument({{"dropped", {{object_type, name}}}});
  return FormatLine(fmt::format("dropped {} '{}'; the copied rows are kept", object_type, name));
}

std::string FormatErrorsAsJson(const Diagnostics& problems) {
  return app::FormatJsonDocument({{"errors", app::ToJson(problems)}});
}

std::string FormatLine(std::string_view text) { return EscapeControlCharacters(text) + "\n"; }

std::string FormatSecondsOrDash(double seconds) {
  return seconds > 0 ? FormatSeconds(seconds) : "-";
}

std::string FormatSuspensionLine(const std::string& table, const std::string& reason) {
  return reason.empty() ? "" : FormatLine(table + " is suspended: " + reason);
}

}  // namespace tailrace::cli
