#pragma once

#include <cstdint>
#include <set>

#include "model/plan/table_plan.h"

namespace tailrace {

// Statistics of the writes to one table.
struct WriteStats {
  int64_t written = 0;  // Rows inserted, updated or deleted.
  // Deletes that matched no row, and rows that the load mode discards.
  int64_t discarded = 0;
  int64_t rejected = 0;
  int64_t upserts = 0;    // New rows that replaced one with their key.
  int64_t restored = 0;   // Updates that found no row, and became inserts.
  int64_t fallbacks = 0;  // Times that a batch fell back to a slower send mode.
  // The next three count loads only. Rows cleared before a load count as `deleted`, but not as
  // `written`.
  int64_t inserted = 0;
  int64_t updated = 0;
  int64_t deleted = 0;
  std::set<SendMode> modes;
  double collapse_seconds = 0;
  double load_seconds = 0;
  double apply_seconds = 0;

  WriteStats& operator+=(const WriteStats& other) {
    written += other.written;
    discarded += other.discarded;
    rejected += other.rejected;
    upserts += other.upserts;
    restored += other.restored;
    fallbacks += other.fallbacks;
    inserted += other.inserted;
    updated += other.updated;
    deleted += other.deleted;
    modes.insert(other.modes.begin(), other.modes.end());
    collapse_seconds += other.collapse_seconds;
    load_seconds += other.load_seconds;
    apply_seconds += other.apply_seconds;
    return *this;
  }
};

}  // namespace tailrace
