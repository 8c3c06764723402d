#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/plan/load_mode.h"
#include "model/state/write_stats.h"

namespace tailrace {

// The state in which a copy left a target table.
enum class TableCopyStatus : uint8_t {
  kNotStarted,
  kRolledBack,
  kCleared,  // The old rows are deleted and no new rows are committed.
  kPartial,
  kCopied,
  kSkipped,
  kUnknown,  // The response to the last commit was lost. The counts exclude that commit.
};

struct TableResult {
  std::string source;
  std::string target;
  LoadMode mode = LoadMode::kAdd;
  TableCopyStatus outcome = TableCopyStatus::kNotStarted;
  int64_t rows_read = 0;
  WriteStats stats;  // Committed writes only.
  double seconds = 0;
  std::string suspension_reason;  // If not empty, why the copy continued without the table.
};

struct CopyResult {
  std::vector<TableResult> tables;  // In copy order.
  Diagnostics failure;              // The error that ended the copy early, if any.
};

}  // namespace tailrace
