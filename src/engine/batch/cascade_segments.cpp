#include "engine/batch/cascade_segments.h"

#include <algorithm>
#include <ranges>

namespace tailrace {

using Action = CascadeRule::Action;

bool CanTrigger(const CascadeRule& upper, const CascadeRule& lower) {
  if (upper.on_delete == Action::kCascade && lower.on_delete != Action::kNone) return true;
  const bool updates = upper.on_delete == Action::kSetNull || upper.on_update != Action::kNone;
  return updates && lower.on_update != Action::kNone &&
         std::ranges::find_first_of(
             upper.column_pairs, lower.column_pairs, {}, &CascadeRule::ColumnPair::column,
             &CascadeRule::ColumnPair::parent_column) != upper.column_pairs.end();
}

const Column* FindColumnUpdatedByRule(const TableSchema& schema, const CascadeRule& rule) {
  if (rule.on_update == Action::kNone && rule.on_delete != Action::kSetNull) return nullptr;
  for (const Column& column : schema.columns) {
    if (!column.source_expression) continue;
    for (const Column& input : column.source_expression->inputs) {
      if (std::ranges::contains(rule.column_pairs, input.name, &CascadeRule::ColumnPair::column))
        return &column;
    }
  }
  return nullptr;
}

std::set<RuleIndex> FindReachedRules(std::span<const TableMapping> mappings,
                                     std::set<RuleIndex> rules) {
  for (std::vector pending(rules.begin(), rules.end()); !pending.empty();) {
    const TableSchema& upper = *mappings[pending.back().first].schema;
    const CascadeRule& upper_rule = upper.cascades[pending.back().second];
    pending.pop_back();
    for (size_t mapping_index = 0; mapping_index < mappings.size(); ++mapping_index) {
      const TableSchema& lower = *mappings[mapping_index].schema;
      for (size_t index = 0; index < lower.cascades.size(); ++index) {
        const CascadeRule& rule = lower.cascades[index];
        if (rule.parent == upper.name && CanTrigger(upper_rule, rule) &&
            (lower.CanApplyCascade(rule) || FindColumnUpdatedByRule(lower, rule) != nullptr) &&
            rules.emplace(mapping_index, index).second)
          pending.emplace_back(mapping_index, index);
      }
    }
  }
  return rules;
}

std::set<size_t> FindReachedTables(std::span<const TableMapping> mappings,
                                   std::span<const CascadeEvent> cascades) {
  std::set<RuleIndex> rules;
  for (const CascadeEvent& cascade : cascades) rules.emplace(cascade.table, cascade.rule);
  return FindReachedRules(mappings, std::move(rules)) | std::views::keys |
         std::ranges::to<std::set<size_t>>();
}

std::vector<CascadeSegment> SplitAtCascades(const Batch& batch, const std::set<size_t>& ordered) {
  std::vector<CascadeSegment> segments(1);
  std::vector<Change> others;
  const std::span<const CascadeEvent> cascades = batch.cascades;
  for (size_t position = 0, next = 0; position <= batch.changes.size(); ++position) {
    for (; next < cascades.size() && cascades[next].position == position; ++next) {
      const size_t earlier = segments.back().cascades.size();
      segments.back().cascades = cascades.subspan(next - earlier, earlier + 1);
    }
    if (position == batch.changes.size()) break;
    const Change& change = batch.changes[position];
    if (!ordered.contains(change.table)) {
      others.push_back(change);
      continue;
    }
    if (!segments.back().cascades.empty()) segments.emplace_back();
    segments.back().changes.push_back(change);
  }
  segments[0].changes.append_range(others);
  return segments;
}

}  // namespace tailrace
