#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/apply/speculative_writer.h"
#include "engine/batch/rejected_change.h"

namespace tailrace {

// Row errors found by an attempt that was rolled back, keyed by the text of a dependency group's
// last change. nullopt means that the group succeeds once it is collapsed.
using RowErrorCache = std::map<std::string, std::optional<Diagnostic>>;

struct BisectOptions {
  WriteMode mode = WriteMode::kOptimistic;
  bool stop_at_first = false;  // Throw the first row error.
  // Whether to find only invalid values, and leave conflicts unresolved.
  std::function<bool()> skips_conflicts;
  RowErrorCache& error_cache;  // Its entries are used without retrying them.
  bool updates_cache = false;
  std::vector<ForeignKeyGroupInfo> foreign_key_groups;  // By mapping.
  // Called for each failure that causes a fallback to a slower send mode.
  std::function<void(const Error&, SendMode)> on_fallback;
};

// Writes all of `changes` except those that the target rejects, which are found by bisection.
// `initial_error` is set if writing them as a whole has already failed. Returns the rejected
// changes in the order in which they must be applied; they may point into `arena`.
std::vector<RejectedChange> WriteIsolatingRowErrors(std::span<const Change> changes,
                                                    std::span<const TableMapping> mappings,
                                                    SpeculativeWriter& writer,
                                                    const BisectOptions& options,
                                                    const std::optional<Error>& initial_error,
                                                    Arena& arena);

}  // namespace tailrace
