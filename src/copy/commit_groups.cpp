#include "copy/commit_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

#include "common/strings.h"
#include "engine/planning/planner.h"

namespace tailrace {
namespace {

constexpr size_t kMaxListedNames = 50;

// Groups tables that must commit together: those that share a target table or a foreign key cycle.
std::vector<CommitGroup> BuildCommitGroups(const CopyPlan& plan) {
  std::vector<CommitGroup> groups;
  for (size_t index = 0; index < plan.tables.size(); ++index) {
    const CopyTable& table = plan.tables[index];
    if (table.mode == LoadMode::kNone) continue;
    const auto belongs = [&](const CommitGroup& candidate) {
      const CopyTable& first = plan.tables[candidate.tables[0]];
      return first.selected.target == table.selected.target ||
             (table.foreign_key_group().cycle_size > 1 &&
              first.foreign_key_group().rank == table.foreign_key_group().rank);
    };
    const auto group = std::ranges::find_if(groups, belongs);
    (group != groups.end() ? *group : groups.emplace_back()).tables.push_back(index);
  }
  return groups;
}

// Orders parents first. Tables in delete mode come last, when nothing references their rows, with
// children first.
void SortByForeignKeys(CopyPlan& plan) {
  std::ranges::stable_sort(plan.groups, {}, [&](const CommitGroup& group) {
    const bool deletes = std::ranges::all_of(
        group.tables, [&](size_t index) { return plan.tables[index].mode == LoadMode::kDelete; });
    const auto rank = static_cast<int64_t>(plan.tables[group.tables[0]].foreign_key_group().rank);
    return std::pair(deletes, deletes ? -rank : rank);
  });
}

// Orders tables with new keys before the tables that use them. If only the source has the foreign
// key, nothing else prevents committing a row with the new key of a parent that later fails.
void SortByKeyDependencies(CopyPlan& plan) {
  std::vector<CommitGroup> ordered;
  std::vector<bool> seen(plan.groups.size());
  const auto needs = [&](const CommitGroup& group, size_t parent) {
    return std::ranges::any_of(
        group.tables, [&](size_t child) { return plan.tables[child].UsesNewKeysFrom(parent); });
  };
  const std::function<void(size_t, bool)> visit = [&](size_t group, bool early) {
    if (seen[group]) return;
    seen[group] = true;
    const auto comes_first = [&](size_t parent) {
      // A group that moves earlier must still follow its own parents.
      const auto references = [&](size_t child) {
        return plan.tables[child].References(plan.tables[parent]);
      };
      return needs(plan.groups[group], parent) ||
             (early && std::ranges::any_of(plan.groups[group].tables, references));
    };
    for (size_t other = 0; other < plan.groups.size(); ++other) {
      if (std::ranges::any_of(plan.groups[other].tables, comes_first)) visit(other, /*early=*/true);
    }
    ordered.push_back(plan.groups[group]);
  };
  for (size_t group = 0; group < plan.groups.size(); ++group) visit(group, /*early=*/false);
  plan.groups = std::move(ordered);
}

PlanDecision<CommitScope> ChooseCommitScope(const CopyPlan& plan, const CopyOptions& options) {
  if (options.commit != CommitScope::kAuto) return {options.commit, "as requested"};
  for (const CopyTable& child : plan.tables) {
    const auto is_other_table = [&](size_t origin) { return &plan.tables[origin] != &child; };
    if (std::ranges::any_of(std::views::values(child.key_origins), is_other_table))
      return {CommitScope::kAll,
              "append gives related tables new keys, which a second run would not repeat"};
    const auto cleared_together = [&](const CopyTable& parent) {
      return parent.mode == LoadMode::kReplace && child.mode == LoadMode::kReplace &&
             parent.selected.target != child.selected.target && child.References(parent);
    };
    if (std::ranges::any_of(plan.tables, cleared_together))
      return {CommitScope::kAll, "replace clears related tables"};
  }
  return {CommitScope::kTable, "the default"};
}

void PlanIncrementalCommits(CopyPlan& plan, const CopyOptions& options) {
  if (options.unlogged) {
    plan.report.warnings.emplace_back(
        "--unlogged has no effect with a row count for --commit, since a crash would lose "
        "committed rows");
  }
  for (CommitGroup& group : plan.groups) {
    group.commit_rows = options.commit_rows;
    for (const size_t index : group.tables) {
      CopyTable& table = plan.tables[index];
      table.mapping.unlogged = false;
      if (!NeedsSingleWrite(table.mapping, table.foreign_key_group())) continue;
      group.commit_rows = 0;
      plan.report.warnings.push_back(
          fmt::format("{} is committed whole, since {}", table.selected.name().ToString(),
                      table.foreign_key_group().cycle_size > 0
                          ? "its rows may reference later rows"
                          : "it has no key, so its duplicate rows must be counted"));
    }
  }
}

void RecordDecisions(CopyPlan& plan, const CopyOptions& options,
                     const PlanDecision<CommitScope>& commit) {
  std::vector<std::string> names;
  for (const CommitGroup& group : plan.groups) {
    for (const size_t index : group.tables)
      names.push_back(plan.tables[index].selected.name().ToString());
  }
  if (names.size() > kMaxListedNames) {
    names[kMaxListedNames] = fmt::format("and {} more", names.size() - kMaxListedNames);
    names.resize(kMaxListedNames + 1);
  }
  std::vector<std::string>& notes = plan.report.notes;
  if (names.size() > 1) notes.push_back("order: " + Join(names));
  const std::string interval =
      commit.value == CommitScope::kRows
          ? "every " + FormatCount(static_cast<int64_t>(options.commit_rows), "row")
          : "each table";
  notes.push_back(fmt::format("commit: {} ({})",
                              commit.value == CommitScope::kAll ? "all at once" : interval,
                              commit.reason));
  constexpr std::array kLevels{"read-uncommitted", "read-committed", "repeatable-read",
                               "serializable"};
  notes.push_back(fmt::format("source: one {} transaction for {}",
                              kLevels.at(static_cast<size_t>(options.isolation)),
                              options.lock_all ? "all tables" : "each table"));
}

}  // namespace

void PlanCommitGroups(CopyPlan& plan, const CopyOptions& options) {
  plan.groups = BuildCommitGroups(plan);
  if (options.order != TableOrder::kListed) SortByForeignKeys(plan);
  SortByKeyDependencies(plan);
  const PlanDecision<CommitScope> commit = ChooseCommitScope(plan, options);
  if (commit.value == CommitScope::kRows) PlanIncrementalCommits(plan, options);
  if (commit.value == CommitScope::kAll && !plan.groups.empty()) {
    CommitGroup all;
    for (const CommitGroup& group : plan.groups) all.tables.append_range(group.tables);
    plan.groups = {all};
  }
  RecordDecisions(plan, options, commit);
}

}  // namespace tailrace
