#pragma once

#include <set>
#include <span>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/target.h"

namespace tailrace {

// Support for the cascades that a source omits from its change log. They are replayed from the
// target's own rows, so each level requires its parent table in the target, at the same position.

// Returns whether the action of `upper` on a table can trigger `lower`, which references that
// table.
bool CanTrigger(const CascadeRule& upper, const CascadeRule& lower);

// A mapping index and an index into its schema's CascadeRules.
using RuleIndex = std::pair<size_t, size_t>;

// Returns a generated column of `schema` whose input `rule` may update, or null.
const Column* FindColumnUpdatedByRule(const TableSchema& schema, const CascadeRule& rule);

// Returns `rules` and all the rules that they can trigger, at any level.
std::set<RuleIndex> FindReachedRules(std::span<const TableMapping> mappings,
                                     std::set<RuleIndex> rules);

// Returns the indexes of the mappings that `cascades` may affect, at any level.
std::set<size_t> FindReachedTables(std::span<const TableMapping> mappings,
                                   std::span<const CascadeEvent> cascades);

// Changes, and the cascades that follow them.
struct CascadeSegment {
  std::vector<Change> changes;
  std::span<const CascadeEvent> cascades;
};

// Splits `batch` into the fewest segments. Only changes to the tables in `ordered` keep their order
// relative to the cascades.
std::vector<CascadeSegment> SplitAtCascades(const Batch& batch, const std::set<size_t>& ordered);

}  // namespace tailrace
