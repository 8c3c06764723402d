#pragma once

#include <string>
#include <vector>

#include "common/error.h"
#include "common/json.h"
#include "model/state/pipeline_status.h"
#include "model/state/reject.h"

// JSON helpers shared by the command reports and the dashboard.
namespace tailrace::app {

std::string FormatIsoTime(WallTime time);
std::string FormatJsonDocument(const Json& json);
// Returns `text` redacted, or null if `text` is empty.
Json ToNullableJson(const std::string& text);
Json ToJson(const Diagnostics& problems);
// Omits the row images of `reject`.
Json ToJson(const Reject& reject);

// `is_streaming` is true for a sync, and false for a copy or a verification.
const char* GetTableStateName(const TableStatus& table, bool is_streaming);
// Returns kAuto if `table` has no plan, which is possible for a suspended table.
SendMode GetPlannedSendMode(const TableStatus& table);
bool IsPlanned(const TableStatus& table);
std::vector<std::string> ListUsedSendModes(const WriteStats& stats);

}  // namespace tailrace::app
