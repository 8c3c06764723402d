#include "app/json_output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "app/redaction.h"
#include "common/map_to_vector.h"

namespace tailrace::app {

std::string FormatIsoTime(WallTime time) {
  return fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(time));
}

std::string FormatJsonDocument(const Json& json) { return DumpJson(json, 2) + "\n"; }

Json ToNullableJson(const std::string& text) { return text.empty() ? Json() : Json(Redact(text)); }

Json ToJson(const Diagnostics& problems) {
  Json list = Json::array();
  for (const Diagnostic& problem : problems) {
    list.push_back({{"message", ToNullableJson(problem.message)},
                    {"table", ToNullableJson(problem.location.table)},
                    {"key", ToNullableJson(problem.location.key)},
                    {"column", ToNullableJson(problem.location.column)},
                    {"fix", ToNullableJson(problem.hint)},
                    {"code", GetName(problem.code)}});
  }
  return list;
}

Json ToJson(const Reject& reject) {
  const ErrorLocation& location = reject.diagnostic.location;
  return {{"id", reject.id},
          {"table", location.table},
          {"key", location.key},
          {"operation", GetName(reject.operation)},
          {"column", ToNullableJson(location.column)},
          {"message", reject.diagnostic.message},
          {"rejected_at", FormatIsoTime(reject.rejected_at)}};
}

const char* GetTableStateName(const TableStatus& table, bool is_streaming) {
  if (!table.suspension_reason.empty()) return "set-aside";
  if (table.dropped) return "dropped";
  if (table.phase == TablePhase::kStreaming) return is_streaming ? "following" : "read";
  if (is_streaming) return "copying";
  return table.copy_seconds > 0 ? "reading" : "waiting";
}

SendMode GetPlannedSendMode(const TableStatus& table) {
  return table.plan ? table.plan->send.value : SendMode::kAuto;
}

bool IsPlanned(const TableStatus& table) { return GetPlannedSendMode(table) != SendMode::kAuto; }

std::vector<std::string> ListUsedSendModes(const WriteStats& stats) {
  return MapToVector(stats.modes, [](SendMode mode) { return std::string(GetName(mode)); });
}

}  // namespace tailrace::app
