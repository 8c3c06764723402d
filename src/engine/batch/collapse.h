#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/batch/change_runs.h"
#include "model/change/batch.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// The net effect of a batch's changes on one row. To collapse a batch is to compact it to one
// NetChange per row.
struct NetChange {
  Row origin;  // Has the row's key at the start of the batch. Null if the row is new.
  Row latest;  // Null if the row is deleted.
  // Replaces `latest` once a partial row image has been merged onto an earlier image.
  Cell* merged = nullptr;
  std::string_view key;      // The row's last key, as canonical bytes.
  uint32_t rank = 0;         // The rank of `key`, by which Collapse() sorts.
  bool key_changed = false;  // `key` differs from the key of `origin`.
  // With soft deletes: the row is kept as deleted, and `latest` has its last values.
  bool soft_deleted = false;
  // With soft deletes: this entry represents the old key of a row whose key changed, and shares
  // that row's `origin`.
  bool is_old_key_tombstone = false;

  // Unpacks the row's last values. An absent cell keeps the value that the row had under `origin`.
  void UnpackLatest(std::span<Cell> cells) const;
};

struct CollapsedChanges {
  // Sorted by key, so that the target accesses its index in order. The keys of the rows that have a
  // `latest` are distinct, and so are the origins of those that are not old-key tombstones. A table
  // without a key has only inserts and deletes, one per duplicate of a row.
  std::vector<NetChange> rows;
  int64_t upserts = 0;  // Rows written to a key that an earlier change had left occupied.
  Arena arena;
};

std::string FormatRowKey(const TableSchema& schema, const NetChange& row);

// Returns one net change per row. `changes` must contain no truncate. The result points into their
// batch.
CollapsedChanges Collapse(const TableSchema& schema, ChangeSpan changes);

// Returns one insert per key: the last if `last` is true, otherwise the first.
std::vector<const Change*> DeduplicateByKey(const TableSchema& schema, ChangeSpan inserts,
                                            bool last);

// Merges each delete and insert of the same key into one update. No row may have changed its key.
void MergeDeleteInsertPairs(CollapsedChanges& collapsed);

}  // namespace tailrace
