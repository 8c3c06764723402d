#include "engine/planning/foreign_key_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/map_to_vector.h"

namespace tailrace {
namespace {

using Graph = std::vector<std::set<size_t>>;

// Includes `start` only if a path leads back to it.
std::set<size_t> FindReachable(const Graph& graph, size_t start) {
  std::set<size_t> seen;
  for (std::vector<size_t> stack{start}; !stack.empty();) {
    const size_t from = stack.back();
    stack.pop_back();
    for (const size_t to : graph[from]) {
      if (seen.insert(to).second) stack.push_back(to);
    }
  }
  return seen;
}

bool HaveCommonName(const std::vector<std::string>& left, const std::vector<std::string>& right) {
  return std::ranges::find_first_of(left, right) != left.end();
}

// Returns whether the table's changes cannot be reordered.
bool RequiresSourceOrder(const PlannerInput& table, const Capabilities& target) {
  const TableMapping& mapping = table.mapping;
  const bool fires_triggers =
      table.traits.triggers && !target.pauses_triggers && !table.traits.may_disable_triggers;
  return mapping.strategy == ApplyStrategy::kOrdered ||
         mapping.strategy == ApplyStrategy::kGrouped || mapping.schema->key.empty() ||
         mapping.schema->replication_options.soft_deletes || fires_triggers;
}

class ForeignKeyPlanner {
 public:
  ForeignKeyPlanner(std::span<const PlannerInput> inputs, const Capabilities& target)
      : target_(target) {
    for (const PlannerInput& input : inputs) {
      if (indexes_.emplace(input.mapping.target, tables_.size()).second) tables_.push_back(&input);
    }
    Graph parents(tables_.size());
    neighbours_.resize(tables_.size());
    for (const auto& [name, child] : indexes_) {
      for (const ForeignKey& key : tables_[child]->traits.foreign_keys) {
        if (key.child != name || !indexes_.contains(key.parent)) continue;
        parents[child].insert(indexes_[key.parent]);
        neighbours_[child].insert(indexes_[key.parent]);
        neighbours_[indexes_[key.parent]].insert(child);
      }
    }
    for (size_t table = 0; table < tables_.size(); ++table)
      ancestors_.push_back(FindReachable(parents, table));
  }

  std::vector<TablePlan> Run(std::span<const PlannerInput> inputs) && {
    result_.resize(tables_.size());
    int groups = 0;
    for (size_t table = 0; table < tables_.size(); ++table) {
      if (tables_[table]->traits.foreign_keys.empty() ||
          result_[table].foreign_key_group.group != 0)
        continue;
      std::set<size_t> members = FindReachable(neighbours_, table);
      members.insert(table);
      ++groups;
      for (const size_t member : members) AssignGroupInfo(member, groups);
      const PlanDecision<ForeignKeyHandling> handling = ChooseHandling(members);
      for (const size_t member : members) {
        result_[member].foreign_keys = handling;
        if (handling.value == ForeignKeyHandling::kDeferred)
          result_[member].foreign_key_group.referenced = false;
      }
    }
    return MapToVector(
        inputs, [&](const PlannerInput& input) { return result_[indexes_[input.mapping.target]]; });
  }

 private:
  void AssignGroupInfo(size_t table, int group) {
    ForeignKeyGroupInfo& group_info = result_[table].foreign_key_group;
    group_info.group = group;
    // Counting itself, a table has more ancestors than any ancestor outside its cycle. The first
    // table of its cycle breaks ties.
    const auto& ancestors = ancestors_[table];
    const auto is_in_cycle = [&](size_t other) { return ancestors_[other].contains(table); };
    const auto first = std::ranges::find_if(ancestors, is_in_cycle);
    const size_t depth = ancestors.size() + (ancestors.contains(table) ? 0 : 1);
    group_info.rank = (depth * tables_.size()) + (first != ancestors.end() ? *first : table);
    group_info.cycle_size = std::ranges::count_if(ancestors, is_in_cycle);
    const PlannerInput& self = *tables_[table];
    for (const ForeignKey& key : self.traits.foreign_keys) {
      if (key.parent == self.mapping.target) {
        group_info.referenced = true;
        group_info.key_updates_cascade = group_info.key_updates_cascade || key.acts_on_update;
        if (key.acts_on_delete) group_info.delete_cascade_tables.push_back(key.child);
      }
      if (key.child == self.mapping.target && (key.acts_on_update || key.acts_on_delete) &&
          (self.traits.key.empty() || HaveCommonName(key.columns, self.traits.key))) {
        group_info.key_updated_by_cascade = true;
      }
    }
  }

  [[nodiscard]] PlanDecision<ForeignKeyHandling> ChooseHandling(
      const std::set<size_t>& members) const {
    const auto deferrable = [&](size_t table) {
      return std::ranges::all_of(tables_[table]->traits.foreign_keys, [](const ForeignKey& key) {
        return key.deferrable && !key.acts_on_delete && !key.acts_on_update;
      });
    };
    if (std::ranges::all_of(members, deferrable)) {
      return {ForeignKeyHandling::kDeferred,
              "they cannot be disabled for the connection, but can be checked at commit"};
    }
    for (const size_t member : members) {
      if (const char* reason = FindUnsortableReason(member)) {
        return {
            ForeignKeyHandling::kSourceOrder,
            fmt::format("they can be neither disabled for the connection nor deferred, and {} {}",
                        tables_[member]->mapping.target.ToString(), reason)};
      }
    }
    return {ForeignKeyHandling::kSorted,
            "they can be neither disabled for the connection nor deferred"};
  }

  [[nodiscard]] const char* FindUnsortableReason(size_t table) const {
    const PlannerInput& self = *tables_[table];
    if (result_[table].foreign_key_group.cycle_size > 1) return "is in a cycle of foreign keys";
    if (RequiresSourceOrder(self, target_) && result_[table].foreign_key_group.referenced)
      return "requires its changes in source order";
    const bool cascades = std::ranges::any_of(self.traits.foreign_keys, [&](const ForeignKey& key) {
      return key.parent == self.mapping.target && key.acts_on_update &&
             !std::ranges::is_permutation(key.parent_columns, self.traits.key);
    });
    return cascades ? "cascades updates of columns outside its key" : nullptr;
  }

  const Capabilities& target_;
  std::vector<const PlannerInput*> tables_;  // The first input of each target table.
  std::map<TableName, size_t> indexes_;      // Into tables_.
  Graph neighbours_;
  Graph ancestors_;
  std::vector<TablePlan> result_;
};

}  // namespace

std::vector<TablePlan> PlanForeignKeys(std::span<const PlannerInput> tables,
                                       const Capabilities& target) {
  if (!target.pauses_constraints) return ForeignKeyPlanner(tables, target).Run(tables);
  return MapToVector(tables, [](const PlannerInput& table) -> TablePlan {
    if (table.traits.foreign_keys.empty()) return {};
    return {.foreign_keys = {ForeignKeyHandling::kPaused, "the source has checked these rows"}};
  });
}

}  // namespace tailrace
