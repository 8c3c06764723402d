#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/context.h"
#include "model/schema/table_selection.h"
#include "model/spi/target.h"

namespace tailrace {

enum class OnError : uint8_t { kStop, kSkipRow, kSkipTable };

enum class OnSchemaChange : uint8_t { kFollow, kKeep, kStop };

// Options common to `sync`, `copy` and `verify`.
struct TransferOptions {
  std::string name = "default";
  TableSelection selection;
  RiskNames allowed_risks;
  PerTable<std::string> where;  // Not for `sync`.
  PerTable<LoadMode> mode;
  PerTable<SendMode> send;
  size_t batch_size = 0;  // 0 lets the planner choose.
  OnError on_error = OnError::kStop;
  size_t memory_limit_bytes = size_t{256} << 20;
  size_t jobs = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
};

struct SyncOptions : TransferOptions {
  std::vector<std::string> recopy;
  PerTable<ApplyStrategy> strategy;
  std::optional<Duration> interval;
  bool once = false;
  bool fix_source = false;
  OnSchemaChange on_schema_change = OnSchemaChange::kFollow;
  // Set under `run`: the pipelines file's `recopy`, to be stored as
  // PipelineDefinition::applied_recopy.
  std::optional<std::vector<std::string>> recopy_in_file;
  std::vector<std::string> stored_recopy;  // This run's `recopy`, once the state has recorded it.
  // Streaming waits this long for the initial loads, so that short ones need no queues. Only tests
  // change it.
  Duration streaming_start_delay{1000};
};

}  // namespace tailrace
