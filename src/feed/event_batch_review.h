#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/context.h"
#include "feed/event_batch.h"
#include "feed/feed_state.h"
#include "model/state/pipeline_state.h"

namespace tailrace::feed {

// The result of checking an event batch against the feed's earlier events.
struct EventBatchReview {
  // By event: true if the event was already applied.
  std::vector<bool> skipped;
  // By event: true if the target table must be truncated before the event.
  std::vector<bool> truncates;
  // As `skipped`, by element of EventBatch::malformed_messages.
  std::vector<bool> skipped_malformed;
  // The range [`replay_begin`, `replay_end`) includes every event that a ReplayDetector has
  // reported. `replayed_targets` has the target tables of those events.
  size_t replay_begin = SIZE_MAX;
  size_t replay_end = 0;
  std::set<TableName> replayed_targets;
  FeedState state_updates;
  std::vector<std::string> warnings;
};

// `tables` must have been reconciled with `event_batch`, and `selection` must include exclusions
// for renamed tables. Throws a table Error if a target table would diverge, unless `context` allows
// that risk.
EventBatchReview ReviewEventBatch(const EventBatch& event_batch, std::span<const TableState> tables,
                                  const Checkpoint& checkpoint, const TableSelection& selection,
                                  const Context& context);

// The inputs and the result of ReviewEventBatch(), which its steps share.
struct ReviewContext {
  // A table that is suspended or has epochs is neither selected nor stored.
  struct Table {
    bool is_selected = false;
    const TableState* stored = nullptr;  // Null if there is no target table yet.
  };

  const EventBatch& event_batch;
  const FeedState& state;
  const Context& context;
  std::vector<Table> tables;  // By observed schema.
  EventBatchReview result;

  // Reports a condition under which a target table would diverge from its source. Throws a table
  // Error, or adds a warning if the user has accepted `risk`.
  void ReportGap(const Diagnostic& diagnostic, Risk risk = Risk::kPartialHistory);
  void ReportGap(const DecodedEvent& event, const TableName& table, const std::string& message,
                 const char* hint) {
    ReportGap({event_batch.FormatOrigin(event.origin) + ": " + message,
               {.table = table.ToString()},
               hint});
  }
};

inline constexpr const char* kNewSnapshotHint =
    "have the producer write a new snapshot to a new file or topic, and read that with "
    "--recopy '*'";

// The steps in redelivery.cpp, table_history.cpp and replay_detector.cpp, in their order. Each
// ignores the events that are already `skipped`.
void SkipRedeliveredEvents(ReviewContext& review);
void TrackTableHistories(ReviewContext& review);
void DetectReplays(ReviewContext& review);

}  // namespace tailrace::feed
