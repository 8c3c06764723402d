#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/context.h"
#include "engine/apply/row_error_isolation.h"
#include "model/change/position.h"
#include "model/plan/table_plan.h"

namespace tailrace {

// Totals over all threads of a run.
struct RunCounters {
  std::atomic<int64_t> commits = 0;
  std::atomic<int64_t> rows_copied = 0;
  std::atomic<int64_t> changes = 0;
};

// The latest reload of a table after a cascade that the target could not replay.
struct CascadeReload {
  Clock::time_point started_at;
  std::optional<Clock::time_point> next_allowed_at;  // Set when the reload has ended.
};

// In-memory state that a run keeps across reconnections. Tables are keyed by source name.
struct RunState {
  WallTime start_time = GetWallTime();
  std::set<std::string> logged_messages;  // Not logged again after reconnecting.
  std::map<TableName, TablePlan> plans;
  std::map<std::string, Diagnostic> table_errors;  // The tables that this run has suspended.

  // By table id. These loads must restart because the table changed.
  std::set<std::string> abandoned_loads;
  bool has_streamed = false;
  std::map<std::string, CascadeReload> cascade_reloads;  // By table id.

  // For reapplying a transaction that had to be rolled back.
  bool needs_idempotent_writes = false;
  RowErrorCache row_errors;

  // Returns an empty plan for a table that is not written, such as a suspended one.
  [[nodiscard]] const TablePlan& GetPlan(const TableSchema& table) const {
    static const TablePlan no_plan;
    const auto found = plans.find(table.name);
    return found != plans.end() ? found->second : no_plan;
  }
};

// Thrown to restart from the stored state. It is not treated as a failure.
struct RestartFromCheckpoint : std::exception {};

}  // namespace tailrace
