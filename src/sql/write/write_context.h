#pragma once

#include <algorithm>

#include "common/context.h"
#include "model/spi/target.h"
#include "sql/binding/metadata_columns.h"

namespace tailrace::sql {

// The context of one table within one Target::Write() call.
struct TableWriteContext {
  const WriteOptions& options;
  MetadataValueGenerator& metadata_values;
  WriteStats& stats;
  const Context& context;
  bool into_new_table = false;
  bool avoids_staging = false;  // The LockBudget has no room for the table's staging table.

  // Returns `planned`, or the fallback mode if the write has fallen back, and records it in
  // `stats`.
  [[nodiscard]] SendMode SelectSendMode(SendMode planned) const {
    return *stats.modes.insert(std::max(planned, options.max_send_mode)).first;
  }
};

// Adds its own lifetime to `seconds`.
class ScopedTimer {
 public:
  explicit ScopedTimer(double& seconds) : seconds_(seconds) {}
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;
  ~ScopedTimer() { seconds_ += SecondsSince(start_time_); }

 private:
  double& seconds_;
  const Clock::time_point start_time_ = Clock::now();
};

}  // namespace tailrace::sql
