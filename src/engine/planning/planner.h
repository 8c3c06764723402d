#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "model/plan/table_plan.h"
#include "model/spi/target.h"
#include "model/spi/target_capabilities.h"

namespace tailrace {

// The default maximum number of rows in a statement or a batch.
inline constexpr size_t kDefaultBatchSize = 1000;

struct PlannerInput {
  TableMapping mapping;
  std::vector<Type> types;  // The target type of each source column.
  TableTraits traits;
};

// Returns whether a load must stage all rows and apply them in one write, because rows may
// reference later rows or because duplicate rows must be counted.
inline bool NeedsSingleWrite(const TableMapping& mapping, const ForeignKeyGroupInfo& group_info) {
  return group_info.cycle_size > 0 ||
         (MatchesRows(mapping.load_mode) && mapping.schema->key.empty());
}

// A pure function. Tables related by foreign keys must be planned together.
std::vector<TablePlan> PlanTables(std::span<const PlannerInput> tables, const Capabilities& target);

}  // namespace tailrace
