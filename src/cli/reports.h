#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "copy/result.h"
#include "engine/sync/sync_runner.h"
#include "model/spi/source.h"
#include "model/state/pipeline_status.h"
#include "verify/table_diff.h"

// Formats the output of each command. docs/reference/commands.md lists the JSON keys.
namespace tailrace::cli {

enum class Format : uint8_t { kText, kJson };

// Returns the source names of the tables whose plan has `retains_excluded_columns`.
std::vector<std::string> ListTablesRetainingExcludedColumns(const PipelineStatus& status);

std::string FormatSyncReport(const PipelineStatus& status, const SyncResult& result, double seconds,
                             Format format);
std::string FormatCopyReport(const CopyResult& result, double seconds, Format format);
std::string FormatVerifyReport(std::span<const TableDiff> tables, double seconds, Format format);
std::string FormatPlanReport(const PipelinePlan& plan, bool verbose, Format format);

struct PipelineRejects {
  std::string name;
  int64_t resolved_count = 0;  // Rejects resolved by --retry.
  std::vector<Reject> rejects;
};

std::string FormatRejectsReport(std::span<const PipelineRejects> pipelines, bool retried,
                                Format format);
std::string FormatStatusReport(std::span<const PipelineStatus> pipelines, Format format);
std::string FormatSlotsReport(std::span<const ReplicationSlotInfo> slots, Format format);
// `object_type` is "pipeline" or "slot".
std::string FormatDropReport(const std::string& object_type, const std::string& name,
                             Format format);
std::string FormatErrorsAsJson(const Diagnostics& problems);

// Returns `text` as one line of output, with its control characters escaped.
std::string FormatLine(std::string_view text);
// Returns a dash for zero.
std::string FormatSecondsOrDash(double seconds);
// Returns the line about a suspended table that follows a report's table. Empty if `reason` is
// empty.
std::string FormatSuspensionLine(const std::string& table, const std::string& reason);

}  // namespace tailrace::cli
