#include "engine/batch/collapse.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <string>

#include "common/error.h"
#include "common/map_to_vector.h"
#include "engine/batch/key_sort.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

constexpr size_t kMaxRecentKeys = 14'000;  // Keeps the hash table in the CPU cache.

struct RankedKey {
  std::string_view bytes;
  uint32_t rank;
};

// Accepts the keys of many rows, and returns them in the same order with their ranks. A hash table
// of all keys would be slower, because it would not fit in the CPU cache.
class KeyRanker {
 public:
  // The returned keys are valid for as long as their cells and `arena` are.
  KeyRanker(const TableSchema& schema, size_t expected_count, Arena& arena)
      : encoder_(schema), arena_(arena) {
    keys_.reserve(expected_count);
    pushed_.reserve(expected_count);
    recent_.reserve(std::min(expected_count, kMaxRecentKeys));
  }

  void Push(std::span<const Cell> cells) {
    const std::string_view key = encoder_.Encode(cells);
    if (const auto found = recent_.find(key); found != recent_.end())
      return pushed_.push_back(found->second);
    // Unlike clear(), this keeps the capacity.
    if (recent_.size() == kMaxRecentKeys) recent_.erase(recent_.begin(), recent_.end());
    pushed_.push_back(keys_.size());
    recent_.emplace(keys_.emplace_back(encoder_.Retain(key, arena_)), pushed_.back());
  }

  // Call it after all pushes and before any pop. Returns an exclusive upper bound of the ranks.
  size_t RankKeys() {
    ranks_ = ComputeRanks(keys_);
    return keys_.size();
  }

  RankedKey Pop() {
    const uint32_t index = pushed_[popped_++];
    return {keys_[index], ranks_[index]};
  }

 private:
  KeyEncoder encoder_;
  Arena& arena_;
  std::vector<std::string_view> keys_;
  std::vector<uint32_t> ranks_;
  // The next two contain indexes into keys_. A key that recurs soon is stored and sorted only once.
  std::vector<uint32_t> pushed_;
  absl::flat_hash_map<std::string_view, uint32_t> recent_;
  size_t popped_ = 0;
};

bool HasAbsentCell(std::span<const Cell> cells) {
  return std::ranges::any_of(cells, &Cell::absent);
}

class KeyedCollapser {
 public:
  KeyedCollapser(const TableSchema& schema, ChangeSpan changes, CollapsedChanges& result)
      : schema_(schema),
        soft_deletes_(schema.replication_options.soft_deletes),
        changes_(changes),
        result_(result),
        keys_(schema, changes.size(), result.arena),
        cells_(schema),
        scratch_(schema.columns.size()) {}

  void Run() && {
    for (const Change* change : changes_) PushKeys(*change);
    row_by_key_rank_.assign(keys_.RankKeys(), kUnseen);
    for (const Change* change : changes_) Add(*change);
    KeyEncoder encoder(schema_);
    for (NetChange& row : result_.rows) {
      // The key may have changed back. With soft deletes, an old-key tombstone still needs the
      // origin to be deleted.
      if (!row.key_changed || !row.origin || soft_deletes_) continue;
      row.origin.Unpack(scratch_);
      row.key_changed = encoder.Encode(scratch_) != row.key;
    }
    std::erase_if(result_.rows, [](const NetChange& row) { return !row.origin && !row.latest; });
  }

 private:
  static constexpr uint32_t kVacated = UINT32_MAX;
  static constexpr uint32_t kUnseen = kVacated - 1;

  // Pushes the change's key, and its new key if it has one. Add() pops exactly these.
  void PushKeys(const Change& change) {
    cells_.Read(change);
    keys_.Push(change.operation == Operation::kInsert ? cells_.after() : cells_.before());
    if (change.operation == Operation::kUpdate && cells_.ChangesKey()) keys_.Push(cells_.after());
  }

  void Add(const Change& change) {
    const RankedKey key = keys_.Pop();
    if (change.operation == Operation::kInsert) return Insert(key, change.after);
    cells_.Read(change);
    if (change.operation == Operation::kUpdate) {
      Update(key, cells_.ChangesKey() ? keys_.Pop() : key, change);
    } else if (soft_deletes_) {
      SoftDelete(result_.rows[GetOldKeySlot(key, change.before)], change.before);
    } else {
      DeleteRow(GetOldKeySlot(key, change.before));
    }
  }

  void Insert(RankedKey key, Row row) {
    uint32_t& index = GetNewKeySlot(key);
    if (IsLiveRow(index)) {
      ++result_.upserts;
    } else {
      DeleteRow(index);
      index = Append({.key = key.bytes, .rank = key.rank});
    }
    result_.rows[index].latest = row;
    result_.rows[index].merged = nullptr;
  }

  void Update(RankedKey old_key, RankedKey new_key, const Change& change) {
    uint32_t& index = GetOldKeySlot(old_key, change.before ? change.before : change.after);
    if (!IsLiveRow(index)) return InsertMissing(new_key, change.after);
    const uint32_t row_index = index;
    const bool changes_key = new_key.rank != old_key.rank;
    if (changes_key)
      index = soft_deletes_ ? AddOldKeyTombstone(result_.rows[row_index], change.before) : kVacated;
    NetChange& row = result_.rows[row_index];
    MergeUpdate(row, change);
    if (!changes_key) return;
    row.key = new_key.bytes;
    row.rank = new_key.rank;
    row.key_changed = true;
    uint32_t& occupant = GetNewKeySlot(new_key);
    if (IsLiveRow(occupant)) ++result_.upserts;
    DeleteRow(occupant);
    occupant = row_index;
  }

  void InsertMissing(RankedKey key, Row row) {
    row.Unpack(scratch_);
    if (HasAbsentCell(scratch_)) {
      throw Error(ErrorKind::kRow,
                  {.message = "the row is updated after its deletion, with a partial row image",
                   .location = {.key = FormatRowKey(schema_, cells_.after())}});
    }
    Insert(key, row);
  }

  // Later values override earlier ones. Values are never copied, since a large one may survive many
  // updates.
  void MergeUpdate(NetChange& row, const Change& change) {
    const std::span<const Cell> after = cells_.after();
    // If there is an old image, the new image may have inherited its key from it.
    if (!change.before && (!row.latest || !HasAbsentCell(after))) {
      row.latest = change.after;
      row.merged = nullptr;
      return;
    }
    change.after.Unpack(scratch_);
    if (!HasAbsentCell(scratch_)) {
      row.merged = nullptr;
    } else {
      if (row.merged == nullptr) row.merged = CopyLatestCells(row);
      for (size_t column = 0; column < after.size(); ++column) {
        if (!after[column].absent()) row.merged[column] = after[column];
      }
    }
    row.latest = change.after;
  }

  void SoftDelete(NetChange& row, Row before) {
    if (!row.latest) {
      row.merged = CopyLatestCells(row);
      for (const size_t column : schema_.key) row.merged[column] = cells_.before()[column];
      row.latest = before;
    }
    row.soft_deleted = true;
  }

  uint32_t AddOldKeyTombstone(NetChange row, Row before) {
    if (row.merged != nullptr) row.merged = CopyLatestCells(row);
    SoftDelete(row, before);
    row.key_changed = row.is_old_key_tombstone = true;
    return Append(row);
  }

  // Returns a copy of the row's latest cells, which are all absent if it has none.
  Cell* CopyLatestCells(const NetChange& row) {
    const size_t size = scratch_.size() * sizeof(Cell);
    size_t space = size + alignof(Cell);
    void* memory = result_.arena.Allocate(space);
    auto* cells = static_cast<Cell*>(std::align(alignof(Cell), size, memory, space));
    std::uninitialized_fill_n(cells, scratch_.size(), Cell::Absent());
    if (row.latest) row.UnpackLatest({cells, scratch_.size()});
    return cells;
  }

  // Returns the slot for a change's old key. An unseen key denotes an existing target row.
  uint32_t& GetOldKeySlot(RankedKey key, Row origin) {
    uint32_t& index = row_by_key_rank_[key.rank];
    if (index == kUnseen) index = Append({.origin = origin, .key = key.bytes, .rank = key.rank});
    return index;
  }

  // Returns the slot for a new key. An unseen key is vacant.
  uint32_t& GetNewKeySlot(RankedKey key) {
    uint32_t& index = row_by_key_rank_[key.rank];
    if (index == kUnseen) index = kVacated;
    return index;
  }

  [[nodiscard]] bool IsLiveRow(uint32_t index) const {
    return index != kVacated && !result_.rows[index].soft_deleted;
  }

  void DeleteRow(uint32_t& index) {
    if (index == kVacated) return;
    NetChange& row = result_.rows[std::exchange(index, kVacated)];
    row.latest = Row();
    row.soft_deleted = false;
    if (row.is_old_key_tombstone) row.origin = Row();
  }

  uint32_t Append(const NetChange& row) {
    result_.rows.push_back(row);
    return static_cast<uint32_t>(result_.rows.size() - 1);
  }

  const TableSchema& schema_;
  const bool soft_deletes_;  // If true, no key is ever vacated.
  const ChangeSpan changes_;
  CollapsedChanges& result_;
  KeyRanker keys_;
  ChangeDecoder cells_;
  std::vector<uint32_t> row_by_key_rank_;  // The index of the row that currently has each key.
  std::vector<Cell> scratch_;
};

void CollapseMultiset(const TableSchema& schema, ChangeSpan changes, CollapsedChanges& result) {
  struct RowMultiplicity {
    Row row;
    int64_t copies = 0;
  };
  KeyEncoder keys(schema);
  ChangeDecoder cells(schema);
  // A hash of the row would be smaller, but a collision must never merge two rows.
  absl::flat_hash_map<std::string_view, RowMultiplicity> multiplicities;
  const auto count = [&](Row row, std::span<const Cell> values, int copies) {
    if (!row) return;
    const std::string_view key = keys.Encode(values);
    auto found = multiplicities.find(key);
    if (found == multiplicities.end())
      found =
          multiplicities.emplace(keys.Retain(key, result.arena), RowMultiplicity{.row = row}).first;
    found->second.copies += copies;
  };
  for (const Change* change : changes) {
    cells.Read(*change);
    count(change->before, cells.before(), -1);
    count(change->after, cells.after(), 1);
    if (change->operation == Operation::kDelete && schema.replication_options.soft_deletes) {
      result.rows.push_back({.latest = change->before, .soft_deleted = true});
    }
  }
  for (const auto& [key, multiplicity] : multiplicities) {
    NetChange net{.key = key};
    (multiplicity.copies < 0 ? net.origin : net.latest) = multiplicity.row;
    result.rows.insert(result.rows.end(), std::abs(multiplicity.copies), net);
  }
  const std::vector<uint32_t> ranks = ComputeRanks(MapToVector(result.rows, &NetChange::key));
  for (size_t row = 0; row < ranks.size(); ++row) result.rows[row].rank = ranks[row];
}

void SortByRank(std::vector<NetChange>& rows) {
  if (std::ranges::is_sorted(rows, {}, &NetChange::rank)) return;
  std::vector<uint32_t> offsets(std::ranges::max(rows, {}, &NetChange::rank).rank + 1);
  for (const NetChange& row : rows) ++offsets[row.rank];
  std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), uint32_t{0});
  std::vector<NetChange> sorted(rows.size());
  for (const NetChange& row : rows) sorted[offsets[row.rank]++] = row;
  rows = std::move(sorted);
}

}  // namespace

void NetChange::UnpackLatest(std::span<Cell> cells) const {
  if (merged == nullptr) return latest.Unpack(cells);
  std::copy_n(merged, cells.size(), cells.begin());
}

std::string FormatRowKey(const TableSchema& schema, const NetChange& row) {
  std::vector<Cell> cells(schema.columns.size());
  if (row.latest) {
    row.UnpackLatest(cells);
  } else {
    row.origin.Unpack(cells);
  }
  return FormatRowKey(schema, cells);
}

CollapsedChanges Collapse(const TableSchema& schema, ChangeSpan changes) {
  CollapsedChanges result;
  result.rows.reserve(changes.size());
  if (schema.key.empty()) {
    CollapseMultiset(schema, changes, result);
  } else {
    KeyedCollapser(schema, changes, result).Run();
  }
  SortByRank(result.rows);
  return result;
}

std::vector<const Change*> DeduplicateByKey(const TableSchema& schema, ChangeSpan inserts,
                                            bool last) {
  ChangeDecoder cells(schema);
  absl::flat_hash_map<std::string, size_t> index_by_key;
  std::vector<const Change*> kept;
  for (const Change* change : inserts) {
    cells.Read(*change);
    const auto [entry, is_new] = index_by_key.try_emplace(cells.GetNewKey(), kept.size());
    if (is_new) {
      kept.push_back(change);
    } else if (last) {
      kept[entry->second] = change;
    }
  }
  return kept;
}

void MergeDeleteInsertPairs(CollapsedChanges& collapsed) {
  std::vector<NetChange>& rows = collapsed.rows;
  for (size_t index = 1; index < rows.size(); ++index) {
    NetChange* deleted = &rows[index - 1];
    NetChange* inserted = &rows[index];
    if (deleted->latest) std::swap(deleted, inserted);
    if (deleted->key == inserted->key && !deleted->latest && !deleted->key_changed &&
        !inserted->origin) {
      inserted->origin = std::exchange(deleted->origin, Row());
    }
  }
  std::erase_if(rows, [](const NetChange& row) { return !row.origin && !row.latest; });
}

}  // namespace tailrace
