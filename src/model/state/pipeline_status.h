#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/state/pipeline_state.h"
#include "model/state/write_stats.h"

namespace tailrace {

struct TableStatus {
  std::string source;
  std::string target;
  TablePhase phase = TablePhase::kLoading;
  int64_t rows_copied = 0;
  std::string suspension_reason;
  bool dropped = false;  // Dropped at the source.

  // Known only to the process that runs the pipeline.
  int64_t estimated_rows = 0;
  double copy_seconds = 0;
  int64_t change_count = 0;
  int64_t collapsed_row_count = 0;  // The number of rows that those changes collapsed to.
  std::shared_ptr<const TablePlan> plan;
  WriteStats write_stats;

  [[nodiscard]] bool needs_load() const {
    return phase == TablePhase::kLoading && suspension_reason.empty();
  }
  void AddChanges(int64_t count, const WriteStats& stats);
};

// Totals over a run's non-empty cycles. A cycle is one micro-batch, applied in one target
// transaction.
struct CycleStats {
  int64_t count = 0;
  int64_t change_count = 0;
  WriteStats write_stats;
  double commit_seconds = 0;
};

// The pipeline status that progress output, `status` and the dashboard display.
struct PipelineStatus {
  std::string name;
  std::string id;  // See PipelineDefinition.
  std::string source;
  bool running = false;
  bool streams_changes = true;  // False for `copy`.
  Checkpoint checkpoint;
  std::vector<TableStatus> tables;
  // Feed messages that this run rejected because they identify no row.
  int64_t malformed_message_count = 0;
  CycleStats cycles;
  std::string retry_error;  // The error after which the pipeline is retrying.
  std::string last_error;   // See PipelineDefinition.
  // Whether `checkpoint.as_of` would have advanced if the target were current. Otherwise it is the
  // stored checkpoint of a pipeline that may be idle.
  bool as_of_is_live = false;

  // Returns the replication lag, or nullopt until every table is loaded.
  [[nodiscard]] std::optional<double> GetLagSeconds(WallTime now) const;
  [[nodiscard]] std::string FormatPosition() const;
  // Returns the number of changes that this run rejected and that no later change resolved.
  [[nodiscard]] int64_t CountRejected() const;
};

PipelineStatus MakePipelineStatus(const PipelineState& state);

// A pipeline writes its checkpoint at least this often, so that its lag is known.
inline constexpr std::chrono::seconds kHeartbeatInterval(30);

}  // namespace tailrace
