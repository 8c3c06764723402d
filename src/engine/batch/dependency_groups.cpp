#include "engine/batch/dependency_groups.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <ranges>

#include "common/map_to_vector.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

// The root of each set is its first member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) { std::ranges::iota(parents_, 0); }

  uint32_t FindRoot(uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Unite(uint32_t left, uint32_t right) {
    left = FindRoot(left);
    right = FindRoot(right);
    parents_[std::max(left, right)] = std::min(left, right);
  }

 private:
  std::vector<uint32_t> parents_;
};

using RowId = std::pair<uint32_t, std::string_view>;  // The target table, and the key.

// Returns the combined effect of `earlier` and then `later` on one row, or nullopt if they cancel
// out.
std::optional<Change> Combine(const Change& earlier, ChangeDecoder& first, const Change& later,
                              ChangeDecoder& second, Arena& arena) {
  const bool inserted = earlier.operation == Operation::kInsert;
  Change combined = earlier;
  if (!inserted && !earlier.before) combined.before = later.before;
  if (later.operation == Operation::kDelete) {
    if (inserted) return std::nullopt;
    return Change{.operation = Operation::kDelete, .table = later.table, .before = combined.before};
  }
  combined.after = later.after;
  if (!inserted) combined.operation = Operation::kUpdate;
  if (!earlier.after || (!inserted && !second.IsPartial())) return combined;
  std::vector<Cell> cells(second.after().begin(), second.after().end());
  for (size_t column = 0; column < cells.size(); ++column) {
    if (cells[column].absent()) cells[column] = first.after()[column];
  }
  combined.after = Row::Pack(cells, arena);
  return combined;
}

}  // namespace

DependencyGroups FindDependencyGroups(std::span<const Change> changes,
                                      std::span<const TableMapping> mappings) {
  std::map<TableName, uint32_t> targets;
  std::vector<uint32_t> target_indexes;
  std::deque<ChangeDecoder> readers;
  for (const TableMapping& mapping : mappings) {
    target_indexes.push_back(targets.try_emplace(mapping.target, targets.size()).first->second);
    readers.emplace_back(*mapping.schema);
  }
  Arena keys;
  absl::flat_hash_map<RowId, uint32_t> first_change_by_row;
  first_change_by_row.reserve(changes.size());
  DisjointSets sets(changes.size());
  std::vector<RowId> rows(changes.size());
  for (uint32_t index = 0; index < changes.size(); ++index) {
    const Change& change = changes[index];
    ChangeDecoder& cells = readers[change.table];
    cells.Read(change);
    const auto add_key = [&](std::string_view key) {
      rows[index] = {target_indexes[change.table], keys.Copy(key)};
      sets.Unite(index, first_change_by_row.try_emplace(rows[index], index).first->second);
    };
    if (change.before) add_key(cells.GetOldKey());
    if (change.after) add_key(cells.GetNewKey());
  }

  DependencyGroups groups{.indexes = std::vector<uint32_t>(changes.size())};
  std::vector<uint32_t> sizes(changes.size());
  for (uint32_t index = 0; index < changes.size(); ++index) ++sizes[sets.FindRoot(index)];
  std::vector<uint32_t> next(changes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), next.begin(), 0U);
  for (uint32_t index = 0; index < changes.size(); ++index) {
    if (sizes[index] > 0) groups.list.emplace_back(&groups.indexes[next[index]], sizes[index]);
    groups.indexes[next[sets.FindRoot(index)]++] = index;
  }
  std::ranges::sort(groups.list, {},
                    [&](DependencyGroup group) -> const RowId& { return rows[group[0]]; });
  return groups;
}

DependencyGroups MakeSingletonGroups(size_t change_count) {
  DependencyGroups groups{.indexes = std::vector<uint32_t>(change_count)};
  std::ranges::iota(groups.indexes, 0);
  groups.list.reserve(change_count);
  for (const uint32_t& index : groups.indexes) groups.list.emplace_back(&index, 1);
  return groups;
}

std::vector<Change> CollapseSequentially(std::span<const Change> group,
                                         std::span<const TableMapping> mappings,
                                         const ForeignKeyGroupInfo& group_info, Arena& arena) {
  const TableSchema& schema = *mappings[group[0].table].schema;
  ChangeDecoder first(schema);
  ChangeDecoder second(schema);
  const auto continues = [&](const Change& earlier, const Change& later) {
    first.Read(earlier);
    second.Read(later);
    if (later.operation == Operation::kInsert) {
      // As an update, a replacement keeps the rows that reference it.
      return !earlier.after && group_info.referenced && !schema.replication_options.soft_deletes &&
             first.GetOldKey() == second.GetNewKey();
    }
    if (!earlier.after) return false;
    // A cascade may have made such a change already.
    if (group_info.key_updated_by_cascade && earlier.operation == Operation::kUpdate &&
        (first.ChangesKey() || second.ChangesKey()))
      return false;
    // A soft-deleted row needs the values that it had when it was deleted.
    const bool soft_deletes = schema.replication_options.soft_deletes &&
                              (!later.after || (!schema.key.empty() && second.ChangesKey()));
    return !soft_deletes && first.GetNewKey() == second.GetOldKey();
  };
  std::vector<Change> collapsed;
  // A reinserted row does not need the values with which it was soft-deleted.
  const auto drop_soft_deleted_values = [&](const Change& insert) {
    if (collapsed.size() < 2 || collapsed.back().after || !collapsed.end()[-2].after) return;
    first.Read(collapsed.back());
    second.Read(insert);
    if (first.GetOldKey() != second.GetNewKey()) return;
    first.Read(collapsed.end()[-2]);
    if (first.ChangesKey() || first.GetNewKey() != second.GetNewKey()) return;
    collapsed.erase(
        collapsed.end() - 2,
        collapsed.end() - (collapsed.end()[-2].operation == Operation::kInsert ? 0 : 1));
  };
  for (const Change& change : group) {
    if (change.operation == Operation::kInsert && !schema.key.empty())
      drop_soft_deleted_values(change);
    if (collapsed.empty() || !continues(collapsed.back(), change)) {
      collapsed.push_back(change);
    } else if (const auto combined = Combine(collapsed.back(), first, change, second, arena)) {
      collapsed.back() = *combined;
    } else {
      collapsed.pop_back();
    }
  }
  return collapsed;
}

void CollapseLeadingInserts(Batch& batch, size_t count, std::span<const TableMapping> mappings) {
  std::vector<Change>& changes = batch.changes;
  if (std::ranges::contains(changes, Operation::kTruncate, &Change::operation)) return;
  std::vector<bool> is_removed(changes.size());
  const DependencyGroups groups = FindDependencyGroups(changes, mappings);
  for (const DependencyGroup group : groups.list) {
    if (group[0] >= count || changes[group[0]].operation != Operation::kInsert) continue;
    const auto members = MapToVector(group, [&](uint32_t index) { return changes[index]; });
    const std::vector<Change> collapsed = CollapseSequentially(members, mappings, {}, batch.arena);
    if (collapsed.size() > 1) continue;
    for (const uint32_t index : group)
      is_removed[index] = collapsed.empty() || index != group.back();
    if (!collapsed.empty()) changes[group.back()] = collapsed[0];
  }
  size_t kept = 0;
  for (size_t index = 0; index < changes.size(); ++index) {
    if (!is_removed[index]) changes[kept++] = changes[index];
  }
  changes.resize(kept);
}

std::vector<Change> MakeDeletesForRemainingRows(std::span<const Change> changes,
                                                std::span<const TableMapping> mappings,
                                                Arena& arena) {
  ChangeDecoder cells(*mappings[changes[0].table].schema);
  std::multimap<std::string, Change, std::less<>> remaining;
  for (const Change& change : changes) {
    cells.Read(change);
    if (change.operation != Operation::kInsert) {
      if (const auto found = remaining.find(cells.GetOldKey()); found != remaining.end())
        remaining.erase(found);
    }
    if (!change.after) continue;
    remaining.emplace(cells.GetNewKey(), Change{.operation = Operation::kDelete,
                                                .table = change.table,
                                                .before = Row::Pack(cells.after(), arena)});
  }
  return remaining | std::views::values | std::ranges::to<std::vector>();
}

}  // namespace tailrace
