#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/target.h"

namespace tailrace {

// The indexes, in order, of changes that share a key directly or through key updates, and so must
// be applied or rejected as a unit.
using DependencyGroup = std::span<const uint32_t>;

struct DependencyGroups {
  std::vector<DependencyGroup> list;  // Sorted by table and key. They point into `indexes`.
  std::vector<uint32_t> indexes;
};

// None of the changes may be a truncate.
DependencyGroups FindDependencyGroups(std::span<const Change> changes,
                                      std::span<const TableMapping> mappings);

// Returns one group per change.
DependencyGroups MakeSingletonGroups(size_t change_count);

// Returns fewer changes with the same effect as `group`, which can still be applied one by one.
std::vector<Change> CollapseSequentially(std::span<const Change> group,
                                         std::span<const TableMapping> mappings,
                                         const ForeignKeyGroupInfo& group_info, Arena& arena);

// Collapses the groups that begin with an insert among the first `count` changes. A duplicate that
// was rejected and is later deleted must not replace the original row in between.
void CollapseLeadingInserts(Batch& batch, size_t count, std::span<const TableMapping> mappings);

// Returns a delete for each row that exists after `changes`, which must all belong to one table.
std::vector<Change> MakeDeletesForRemainingRows(std::span<const Change> changes,
                                                std::span<const TableMapping> mappings,
                                                Arena& arena);

}  // namespace tailrace
