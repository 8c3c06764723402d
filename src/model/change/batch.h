#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/arena.h"
#include "model/change/position.h"
#include "model/change/row.h"
#include "model/change/source_commit.h"

namespace tailrace {

enum class Operation : uint8_t { kInsert, kUpdate, kDelete, kTruncate };

struct Change {
  Operation operation;
  uint32_t table;  // Index into the tables being read.
  Row before;      // Has at least the key. May be null for an update that keeps the key.
  Row after;
  SourceCommit commit;
};

// The deletion or key update of a parent row, which triggered CascadeRule `rule` of `table`. The
// rows have that child table's schema, and contain only the rule's columns.
struct CascadeEvent {
  // A `rule` without rows, for a change to the table that the log has only in part. It keeps its
  // position among the changes, so that only a load from an earlier snapshot has to be repeated.
  static constexpr uint32_t kIncompleteChange = UINT32_MAX;

  size_t position;  // How many of the batch's changes come before it.
  uint32_t table;
  uint32_t rule;
  Row before;
  Row after;  // Null for a delete. Contains only the changed values.
};

// The end of one source transaction within a batch.
struct TransactionBoundary {
  size_t change_count;
  size_t cascade_count;
  Position end;  // Position immediately after the transaction.
};

// Changes in source order. Snapshot rows are represented as inserts.
struct Batch {
  std::vector<Change> changes;
  std::vector<CascadeEvent> cascades;
  Arena arena;
  bool from_snapshot = false;
  // If not empty, a later snapshot can resume from this token: see ScanRequest::after.
  std::string resume_token;
  std::vector<TransactionBoundary> boundaries;  // Recorded only while a table is loading.

  // For streamed changes: the position immediately after the last change's transaction.
  Position end;
  // False if that transaction has been read only in part.
  bool complete = true;
  // All source commits before this time precede `end`.
  WallTime as_of;

  [[nodiscard]] bool empty() const { return changes.empty() && cascades.empty(); }
  // Returns the batch's memory usage, including the overhead of collapsing it.
  [[nodiscard]] size_t bytes() const {
    return arena.used() +
           ((changes.size() + cascades.size() + (2 * boundaries.size())) * kBytesPerChange);
  }

  // Sets the commit of the changes from `first_index` on. For `position`, see SourceCommit.
  void SetCommit(size_t first_index, WallTime time, std::string_view position) {
    if (first_index >= changes.size()) return;
    SourceCommit commit = first_index > 0 ? changes[first_index - 1].commit : SourceCommit();
    if (!commit || commit.position() != position) commit = {time, position, arena};
    for (size_t index = first_index; index < changes.size(); ++index)
      changes[index].commit = commit;
  }

  static constexpr size_t kBytesPerChange = 128;
};

}  // namespace tailrace
