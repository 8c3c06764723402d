#include "engine/reconcile/cascade_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/batch/cascade_segments.h"

namespace tailrace {
namespace {

bool CanPropagate(const TableSchema& middle, const CascadeRule& upper, const CascadeRule& lower) {
  return middle.CanApplyCascade(upper) &&
         std::ranges::all_of(lower.column_pairs, [&](const CascadeRule::ColumnPair& pair) {
           return middle.HasColumn(pair.parent_column);
         });
}

}  // namespace

void CheckCascadeChains(std::span<ReconcileEntry> entries, std::span<const SourceTable> catalog) {
  std::map<TableName, std::vector<CascadeRule>> rules;
  for (const SourceTable& table : catalog) rules[table.schema.name] = table.schema.cascades;
  int chain_count = 0;
  const auto merge_chains = [&](ReconcileEntry& left, ReconcileEntry& right) {
    if (left.cascade_chain == 0) left.cascade_chain = ++chain_count;
    const int absorbed = std::exchange(right.cascade_chain, left.cascade_chain);
    for (ReconcileEntry& other : entries) {
      if (absorbed != 0 && other.cascade_chain == absorbed)
        other.cascade_chain = right.cascade_chain;
    }
  };
  const auto check_rule = [&](ReconcileEntry& child, const CascadeRule& rule) {
    const TableSchema& schema = *child.table.schema;
    const auto is_replicated = [&](const CascadeRule::ColumnPair& pair) {
      return schema.HasColumn(pair.column);
    };
    if (rule.on_delete != CascadeRule::Action::kCascade &&
        std::ranges::none_of(rule.column_pairs, is_replicated))
      return;
    const auto add_error = [&](const std::string& reason, const char* hint) {
      child.AddError(
          fmt::format("the source does not log the actions of the foreign key to {}, and "
                      "they cannot be replayed: {}",
                      rule.parent.ToString(), reason),
          hint);
    };
    if (!schema.CanApplyCascade(rule))
      return add_error("a column of that key is excluded",
                       "include that column, or exclude the table");
    if (std::ranges::count(entries, child.table.target,
                           [](const ReconcileEntry& other) { return other.table.target; }) > 1)
      return add_error("the table's rows cannot be distinguished from others in its target table",
                       "map it to a target table of its own");
    const auto parent = std::ranges::find(entries, rule.parent, &ReconcileEntry::name);
    for (const CascadeRule& upper : rules[rule.parent]) {
      if (!CanTrigger(upper, rule)) continue;
      if (parent == entries.end() || !CanPropagate(*parent->table.schema, upper, rule)) {
        return add_error(
            fmt::format("that table is itself changed by a foreign key to {}",
                        upper.parent.ToString()),
            "replicate that table too, with the columns of both keys; or exclude this one");
      }
      merge_chains(child, *parent);
    }
  };
  for (ReconcileEntry& child : entries) {
    for (const CascadeRule& rule : rules[child.name()]) check_rule(child, rule);
  }
}

}  // namespace tailrace
