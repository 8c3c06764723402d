#include "engine/batch/unique_key_check.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/connector_support/common_errors.h"
#include "model/change/row_image.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

constexpr const char* kDeclaredKeyDuplicate = "another row has this key";
constexpr const char* kSharedKeyDuplicate = " already has a row with this key";

// A row that the batch has put under a key.
struct KeyOwner {
  uint32_t table;
  std::optional<size_t> values_hash;  // Set if the row image was complete.
  size_t index;                       // Index in KeyChecker::changes_ of the change that wrote it.
  std::optional<size_t> arrival_index;  // Index of the change that first gave it the key.
};

// The first is the row that is written to the target. The others are duplicates.
using KeyOwners = absl::InlinedVector<KeyOwner, 1>;

std::optional<size_t> HashCells(std::span<const Cell> cells) {
  size_t hash = 0;
  for (const Cell& cell : cells) {
    if (cell.absent()) return std::nullopt;
    hash = (hash * 31) + (cell.null() ? 1 : std::hash<std::string_view>()(cell.bytes()));
  }
  return hash;
}

[[noreturn]] void ThrowAmbiguous(const TableMapping& mapping, std::span<const Cell> cells,
                                 bool across_tables) {
  const TableSchema& schema = *mapping.schema;
  throw Error(
      ErrorKind::kTable,
      {.message =
           across_tables
               ? fmt::format(
                     "another table that is mapped to {} had a row with this key at the same time",
                     mapping.target.ToString())
               : "two rows had this key at the same time, so --key does not identify a row",
       .location = {.table = schema.name.ToString(), .key = FormatRowKey(schema, cells)},
       .hint = across_tables
                   ? "once the keys no longer overlap, give --recopy for all tables mapped to that "
                     "target"
                   : MakeReloadHint(schema.name) + ", with another --key or none if this may recur",
       .code = ErrorCode::kDuplicateKey});
}

Diagnostic DescribeDuplicateKey(std::span<const TableMapping> mappings,
                                const TableMapping& mapping) {
  const bool is_declared = mapping.schema->has_unenforced_key() ||
                           std::ranges::count(mappings, mapping.target, &TableMapping::target) == 1;
  return {.message = is_declared ? fmt::format("{}, so --key does not identify a row",
                                               kDeclaredKeyDuplicate)
                                 : mapping.target.ToString() + kSharedKeyDuplicate,
          .location = {.table = mapping.schema->name.ToString()},
          .hint = is_declared
                      ? MakeReloadHint(mapping.schema->name) + ", with another --key or none"
                      : "make the keys of the tables mapped to that target distinct, or give each "
                        "its own target with --table FROM=TO; then give --recopy for them",
          .conflict = true,
          .code = ErrorCode::kDuplicateKey};
}

class KeyChecker {
 public:
  explicit KeyChecker(std::span<const TableMapping> mappings)
      : mappings_(mappings), readers_(mappings.size()) {
    std::map<TableName, int> source_counts;
    for (const TableMapping& mapping : mappings) ++source_counts[mapping.target];
    for (size_t index = 0; index < mappings.size(); ++index) {
      const TableMapping& mapping = mappings[index];
      if (mapping.rejects_duplicate_keys ||
          (!mapping.schema->key.empty() && source_counts[mapping.target] > 1))
        readers_[index].emplace(*mapping.schema);
    }
  }

  KeyCheck Run(const Batch& batch) && {
    if (std::ranges::none_of(readers_, [](const auto& reader) { return reader.has_value(); }))
      return {};
    for (const Change& change : batch.changes) Add(change);
    KeyCheck result;
    std::map<size_t, Change> duplicates;
    for (auto& [target, by_key] : by_target_) {
      for (auto& [key, owners] : by_key) {
        for (size_t owner = 1; owner < owners.size(); ++owner)
          duplicates[owners[owner].index] = *Remove(owners[owner].index);
      }
    }
    for (const auto& [index, change] : duplicates) {
      const TableMapping& mapping = mappings_[change.table];
      Diagnostic diagnostic = DescribeDuplicateKey(mappings_, mapping);
      diagnostic.location.key = FormatRowKey(*mapping.schema, change);
      result.duplicates.push_back({change, std::move(diagnostic)});
    }
    if (!is_modified_) return result;
    std::vector<Change>& changes = result.changes.emplace();
    for (size_t index = 0; index < changes_.size(); ++index) {
      for (auto [moved, end] = moved_deletes_.equal_range(index); moved != end; ++moved)
        changes.push_back(*moved->second);
      if (changes_[index] != nullptr) changes.push_back(*changes_[index]);
    }
    return result;
  }

 private:
  void Add(const Change& change) {
    changes_.push_back(&change);
    std::optional<ChangeDecoder>& cells = readers_[change.table];
    if (!cells) return;
    const TableMapping& mapping = mappings_[change.table];
    auto& by_key = by_target_[mapping.target];
    if (change.operation == Operation::kTruncate) return by_key.clear();
    cells->Read(change);
    const size_t index = changes_.size() - 1;
    const bool updates_in_place = change.operation == Operation::kUpdate && !cells->ChangesKey();
    std::optional<size_t> arrival_index;
    if (change.operation != Operation::kInsert) {
      const auto existing = by_key.find(cells->GetOldKey());
      if (existing != by_key.end() && !existing->second.empty()) {
        if (existing->second[0].table == change.table)
          arrival_index = existing->second[0].arrival_index;
        Release(existing->second, change, updates_in_place);
      }
    }
    if (!change.after) return;
    // NULL equals no key. A lake identifies such a row by all its values, and other targets reject
    // it.
    const auto is_null = [&](size_t column) { return cells->after()[column].null(); };
    if (std::ranges::any_of(mapping.schema->key, is_null)) return;
    KeyOwners& owners = by_key[cells->GetNewKey()];
    const KeyOwner owner{change.table, HashCells(cells->after()), index,
                         updates_in_place ? arrival_index : index};
    if (updates_in_place) {
      owners.insert(owners.begin(), owner);
      return;
    }
    if (!mapping.rejects_duplicate_keys) owners.clear();
    if (!owners.empty() && change.operation == Operation::kUpdate)
      ThrowAmbiguous(mapping, cells->after(), owners[0].table != change.table);
    owners.push_back(owner);
  }

  // `change`, the last of changes_, updates or deletes a row under the key of `owners`.
  void Release(KeyOwners& owners, const Change& change, bool updates_in_place) {
    const TableMapping& mapping = mappings_[change.table];
    const std::span<const Cell> old_row = readers_[change.table]->before();
    const auto old_values =
        change.before && mapping.schema->has_unenforced_key() ? HashCells(old_row) : std::nullopt;
    const auto is_changed_row = [&](const KeyOwner& owner) {
      return owner.table == change.table &&
             (!owner.values_hash || !old_values || owner.values_hash == old_values);
    };
    const bool deletes = change.operation == Operation::kDelete;
    auto* const duplicate = std::find_if(owners.begin() + 1, owners.end(), is_changed_row);
    if (deletes && duplicate != owners.end()) {
      Remove(duplicate->index);
      Remove(changes_.size() - 1);
      owners.erase(duplicate);
    } else if (is_changed_row(owners[0])) {
      owners.erase(owners.begin());
      if (!updates_in_place && !owners.empty()) MoveToEnd(owners[0]);
    } else if (deletes && owners[0].table != change.table && !mapping.rejects_duplicate_keys) {
      Remove(changes_.size() - 1);  // The insert replaces the row.
    } else if (deletes && owners[0].table != change.table && owners[0].arrival_index) {
      moved_deletes_.emplace(*owners[0].arrival_index, Remove(changes_.size() - 1));
    } else if (updates_in_place && owners[0].table != change.table &&
               mapping.rejects_duplicate_keys &&
               changes_[owners[0].index]->operation == Operation::kInsert) {
      // The updated row already existed, so the insert is a duplicate.
    } else {
      ThrowAmbiguous(mapping, old_row, owners[0].table != change.table);
    }
  }

  const Change* Remove(size_t index) {
    is_modified_ = true;
    return std::exchange(changes_[index], nullptr);
  }

  // Moves the owner's insert after the change that freed its key.
  void MoveToEnd(KeyOwner& owner) {
    changes_.push_back(Remove(owner.index));
    owner.arrival_index = owner.index = changes_.size() - 1;
  }

  std::span<const TableMapping> mappings_;
  // By mapping. Set only for an unenforced key.
  std::vector<std::optional<ChangeDecoder>> readers_;
  std::map<TableName, absl::flat_hash_map<std::string, KeyOwners>> by_target_;
  std::vector<const Change*> changes_;                  // Null for one that was removed.
  std::multimap<size_t, const Change*> moved_deletes_;  // By the index that they now precede.
  bool is_modified_ = false;
};

}  // namespace

KeyCheck CheckUnenforcedKeys(std::span<const TableMapping> mappings, const Batch& batch) {
  return KeyChecker(mappings).Run(batch);
}

KeyCheck CheckCopiedKeys(std::span<const TableMapping> mappings, const Batch& batch,
                         KeyHashes& seen, const KeyHashes* committed) {
  if (batch.changes.empty()) return {};
  const TableMapping& mapping = mappings[batch.changes[0].table];
  const TableSchema& schema = *mapping.schema;
  // LoadMode::kDelete writes none of the values, so it loses none.
  if (!MatchesRows(mapping.load_mode) || mapping.load_mode == LoadMode::kDelete ||
      !schema.has_unenforced_key())
    return {};
  KeyCheck result;
  std::vector<Change> distinct;
  ChangeDecoder cells(schema);
  for (const Change& change : batch.changes) {
    cells.Read(change);
    const std::string_view key = cells.GetNewKey();
    const std::pair hash(std::hash<std::string_view>()(key), absl::HashOf(change.table, key));
    if ((committed == nullptr || !committed->contains(hash)) && seen.insert(hash).second) {
      distinct.push_back(change);
      continue;
    }
    result.duplicates.push_back(
        {change,
         {.message = fmt::format("{} in the source, and only one of them could be kept",
                                 kDeclaredKeyDuplicate),
          .location = {.table = schema.name.ToString(), .key = FormatRowKey(schema, change)},
          .hint = "name a unique key with --key; or keep the first row, and the others aside, with "
                  "--on-error skip-row",
          .code = ErrorCode::kDuplicateKey}});
  }
  if (!result.duplicates.empty()) result.changes = std::move(distinct);
  return result;
}

bool IsDuplicateKey(const Diagnostic& problem) {
  return problem.message.starts_with(kDeclaredKeyDuplicate) ||
         problem.message.ends_with(kSharedKeyDuplicate);
}

void CheckReplacedRows(std::span<const TableMapping> mappings, std::span<const WriteStats> stats,
                       ErrorKind kind) {
  for (size_t index = 0; index < stats.size(); ++index) {
    if (mappings[index].rejects_duplicate_keys && stats[index].upserts > 0)
      throw Error(kind, DescribeDuplicateKey(mappings, mappings[index]));
  }
}

}  // namespace tailrace
