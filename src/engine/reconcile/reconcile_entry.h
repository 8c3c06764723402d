#pragma once

#include <optional>
#include <string>
#include <utility>

#include "engine/reconcile/schema_evolution.h"
#include "model/spi/target.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

// The working state of one table during reconciliation.
struct ReconcileEntry {
  TableState table;
  const TableState* stored = nullptr;
  // Dropped at the source. Its last changes may still be in the change log.
  bool dropped = false;
  bool recopy = false;        // The user requested a reload.
  std::string reload_reason;  // If not empty, why the table is reloaded automatically.
  bool schema_changed = false;
  bool lost_columns = false;
  bool has_source_errors = false;
  bool stays_suspended = false;
  int cascade_chain = 0;  // Equal for tables connected by an unlogged cascade. 0 if there is none.
  const TargetTableInspection* active_load = nullptr;  // See ActiveLoads.
  std::optional<SchemaChange> schema_change;
  std::string schema_change_text;  // Describes `schema_change`, if that is set.
  TargetTableInspection inspection;
  Diagnostics diagnostics;

  [[nodiscard]] bool is_loading() const { return table.phase == TablePhase::kLoading; }
  [[nodiscard]] bool will_load() const {
    return table.needs_load() && table.load_mode != LoadMode::kNone;
  }
  [[nodiscard]] const TableName& name() const { return table.schema->name; }

  [[nodiscard]] int group() const {
    return inspection.plan ? inspection.plan->foreign_key_group.group : 0;
  }

  void AddError(std::string message, std::string hint, ErrorCode code = ErrorCode::kFailed) {
    diagnostics.push_back({.message = std::move(message), .hint = std::move(hint), .code = code});
  }

  void ScheduleReload(std::string reason) {
    reload_reason = std::move(reason);
    table.phase = TablePhase::kLoading;
    table.load_mode =
        table.schema->replication_options.soft_deletes ? LoadMode::kSoftDelete : LoadMode::kReplace;
    table.queue.clear();
    table.schema = CopyAndModify(*table.schema, [](TableSchema& schema) { schema.history = {}; });
    if (!schema_change || schema_change->reloads) return;
    table.alternate_schema = schema_change->before;
    schema_change = AdaptForReload(*schema_change, *table.schema);
  }
};

}  // namespace tailrace
