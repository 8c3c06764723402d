#include "engine/batch/change_runs.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <string>

#include "model/change/row_key.h"

namespace tailrace {

std::map<TableName, std::vector<const Change*>> GroupChangesByTarget(
    std::span<const TableMapping> mappings, const Batch& batch) {
  std::map<TableName, std::vector<const Change*>> by_target;
  std::vector<std::vector<const Change*>*> by_mapping(mappings.size());
  for (const Change& change : batch.changes) {
    auto*& changes = by_mapping[change.table];
    if (changes == nullptr) changes = &by_target[mappings[change.table].target];
    changes->push_back(&change);
  }
  return by_target;
}

bool HasPartialRows(const TableSchema& schema, ChangeSpan changes) {
  std::vector<Cell> after(schema.columns.size());
  return std::ranges::any_of(changes, [&](const Change* change) {
    if (!change->after) return false;
    change->after.Unpack(after);
    return std::ranges::any_of(after, &Cell::absent);
  });
}

std::vector<ChangeSpan> SplitAtTruncates(ChangeSpan changes, bool all) {
  std::vector<ChangeSpan> runs;
  size_t start = 0;
  for (size_t index = 0; index < changes.size(); ++index) {
    if (changes[index]->operation != Operation::kTruncate) continue;
    if (all) {
      runs.push_back(changes.subspan(start, index - start));
    } else {
      runs = {ChangeSpan()};
    }
    start = index + 1;
  }
  runs.push_back(changes.subspan(start));
  return runs;
}

std::vector<ChangeSpan> SplitIntoUniformRuns(const TableSchema& schema, ChangeSpan changes) {
  std::vector<ChangeSpan> runs;
  ChangeDecoder cells(schema);
  absl::flat_hash_set<std::string> seen;
  size_t start = 0;
  for (size_t index = 0; index < changes.size(); ++index) {
    const Change& change = *changes[index];
    cells.Read(change);
    const bool recurs = (change.before && seen.contains(cells.GetOldKey())) ||
                        (change.after && seen.contains(cells.GetNewKey()));
    if (recurs || change.operation != changes[start]->operation) {
      runs.push_back(changes.subspan(start, index - start));
      start = index;
      seen.clear();
    }
    if (change.before) seen.emplace(cells.GetOldKey());
    if (change.after) seen.emplace(cells.GetNewKey());
  }
  if (!changes.empty()) runs.push_back(changes.subspan(start));
  return runs;
}

}  // namespace tailrace
