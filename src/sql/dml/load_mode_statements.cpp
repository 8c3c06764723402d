#include "sql/dml/load_mode_statements.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {
namespace {

// Returns true if equal keys of `type` can differ in representation, like 'a' and 'A' or 1.0
// and 1.00.
bool HasEqualVariants(const Type& type) {
  return type.modifier == kCaseless || type.kind == TypeKind::kInterval ||
         (type.kind == TypeKind::kDecimal && type.size == 0);
}

bool IsIndexed(const TargetTable& table, const std::string& column) {
  const auto includes_column = [&](const std::vector<std::string>& names) {
    return std::ranges::contains(names, column);
  };
  return std::ranges::any_of(table.unique_keys, includes_column) ||
         std::ranges::any_of(table.foreign_keys, includes_column, &ForeignKey::columns);
}

class LoadModeStatementBuilder : StagingFragments {
 public:
  explicit LoadModeStatementBuilder(const StagingLayout& staging)
      : StagingFragments(staging.MakeFragments()), staging_(staging) {}

  [[nodiscard]] std::vector<ApplyStatement> BuildMatchStatements() const {
    if (!MatchesRows(load_mode_)) return {};
    std::vector steps{MakeJoinHint(binding_, dialect_)};
    if (!binding_.keyless()) {
      steps.push_back(
          {fmt::format("SELECT count(*) FROM {} s WHERE {}", staging_.table(), BuildMatchExists()),
           RowCountCheck::kMatched});
      return steps;
    }
    // Duplicate rows match one to one. The rows that remain in the staging table are inserted.
    MultisetDifference difference{
        .from = staging_.table(), .subtrahend = rows_, .subtrahend_filter = MatchLive()};
    if (load_mode_ == LoadMode::kDelete ||
        (load_mode_ == LoadMode::kOverwrite && !binding_.target_only_columns.empty())) {
      steps.append_range(BuildCascadeChecks());
      difference = {.from = rows_, .from_filter = MatchLive(), .subtrahend = staging_.table()};
    }
    steps.append_range(
        BuildMultisetDelete(binding_, dialect_, difference, RowCountCheck::kMatchesDeleted, 0));
    return steps;
  }

  [[nodiscard]] LoadModePlan BuildPlan(int64_t rows, int64_t matched) const {
    LoadModePlan plan{.stats = ComputeLoadModeStats(load_mode_, rows, matched)};
    if (binding_.keyless() || matched == 0) {
      if (InsertsRows(load_mode_)) plan.deferred_statement = BuildInsert(kTrueCondition);
    } else if (load_mode_ == LoadMode::kDelete) {
      plan.before = BuildCascadeChecks();
      plan.deferred_statement =
          BuildDeleteMatching(staging_.table(), MatchNewKey(), /*unique_match=*/false);
    } else if (plan.stats.updated > 0 && ShouldReinsert()) {
      PlanReinsert(plan);
    } else {
      if (plan.stats.inserted > 0)
        plan.deferred_statement = BuildInsert("NOT " + BuildMatchExists());
      // An update may free a unique value for a new row; but in a cycle it may reference one.
      if (plan.stats.updated > 0)
        (binding_.plan.foreign_key_group.cycle_size > 0 ? plan.after : plan.before) =
            BuildUpdates();
    }
    return plan;
  }

 private:
  void PlanReinsert(LoadModePlan& plan) const {
    const bool keeps_target_only = load_mode_ != LoadMode::kOverwrite;
    const std::string matched = fmt::format("(s.{} IS NOT NULL)", staging_.reinsert());
    if (keeps_target_only) plan.before.push_back({staging_.BuildTargetOnlyEnrichment()});
    plan.before.push_back({BuildDeleteMatching(staging_.table(), MatchNewKey(),
                                               /*unique_match=*/false)});
    if (keeps_target_only)
      plan.before.push_back(
          {BuildInsertSelect(staging_.table(), matched, /*with_target_only=*/true)});
    if (!keeps_target_only || plan.stats.inserted > 0)
      plan.deferred_statement = BuildInsert(keeps_target_only ? "NOT " + matched : kTrueCondition);
  }

  [[nodiscard]] std::vector<ApplyStatement> BuildUpdates() const {
    std::vector<ApplyStatement> steps;
    std::vector<std::string> assignments;
    if (load_mode_ == LoadMode::kOverwrite) assignments = BuildDefaultAssignments();
    std::vector<std::string> indexed;
    std::vector<std::string> differences;
    for (size_t index = 0; index < binding_.columns.size(); ++index) {
      const TargetColumn& column = binding_.columns[index];
      if (column.generated) continue;
      if (binding_.IsKeyColumn(index) && (column.always_identity || !HasEqualVariants(column.type)))
        continue;
      if (column.always_identity) {
        const std::string sql =
            fmt::format("SELECT 1 FROM {0} s JOIN {1} t ON {2} WHERE t.{3} <> s.{3}",
                        staging_.table(), rows_, MatchNewKey(), quoted_name(index));
        steps.push_back({dialect_.LimitRows(sql, 1), RowCountCheck::kIdentityChanged});
      } else if (dialect_.features().updates_reinsert && IsReferenced() &&
                 IsIndexed(binding_.target, column.name)) {
        indexed.push_back(fmt::format("{0} = s.{0}", quoted_name(index)));
        differences.push_back(fmt::format("t.{0} IS DISTINCT FROM s.{0}", quoted_name(index)));
      } else {
        assignments.push_back(fmt::format("{0} = s.{0}", quoted_name(index)));
      }
    }
    const auto update = [&](const std::vector<std::string>& set, const std::string& filter) {
      if (!set.empty())
        steps.push_back({BuildUpdateFrom(set, staging_.table(), MatchNewKey() + filter)});
    };
    steps.push_back({BuildZeroReset(staging_.table(), MatchNewKey())});
    update(assignments, "");
    update(indexed, fmt::format(" AND ({})", Join(differences, " OR ")));
    return steps;
  }

  // Checks that no cascade would delete a row that is not staged.
  [[nodiscard]] std::vector<ApplyStatement> BuildCascadeChecks() const {
    std::vector<ApplyStatement> steps;
    const auto is_staged = [&](const char* row, const std::string& staged) {
      return fmt::format("EXISTS (SELECT 1 FROM {} s WHERE {})", staged,
                         binding_.keyless()
                             ? MakeFullRowComparison(row).BuildEquality(MakeFullRowComparison("s"))
                             : MatchNewKey(row));
    };
    for (const ForeignKey& key : binding_.traits.foreign_keys) {
      if (binding_.plan.foreign_key_group.group == 0 || !key.acts_on_delete ||
          key.parent != binding_.mapping.target)
        continue;
      std::string filter = is_staged("t", staging_.table());
      if (key.child == key.parent) {
        std::string staging_copy = staging_.table();
        if (!dialect_.features().reopens_temporary_tables) {
          staging_copy = dialect_.QuoteTemporaryTable("_tailrace_again");
          steps.push_back({dialect_.BuildReclaimTemporaryTable(staging_copy)});
          steps.push_back({fmt::format("CREATE TEMPORARY TABLE {} AS SELECT * FROM {}",
                                       staging_copy, staging_.table())});
        }
        filter += " AND NOT " + is_staged("c", staging_copy);
      }
      steps.push_back({BuildDependentRowQuery(key, filter), RowCountCheck::kDependents});
    }
    return steps;
  }

  // Delete and reinsert lets rows swap unique values and set GENERATED ALWAYS columns. However, a
  // foreign key or trigger would see the deletes, and rows that share a key would be merged.
  [[nodiscard]] bool ShouldReinsert() const {
    const TableTraits& traits = binding_.traits;
    if (IsReferenced()) return false;
    if (load_mode_ == LoadMode::kOverwrite) return true;
    return traits.key_enforced && binding_.plan.triggers.value != TriggerHandling::kFire &&
           (traits.other_unique_keys || traits.has_immutable_columns);
  }

  [[nodiscard]] bool IsReferenced() const {
    return binding_.plan.foreign_key_group.group != 0 &&
           std::ranges::contains(binding_.traits.foreign_keys, binding_.mapping.target,
                                 &ForeignKey::parent);
  }

  [[nodiscard]] std::string BuildInsert(const std::string& filter) const {
    return BuildInsertSelect(staging_.table(), filter);
  }

  [[nodiscard]] std::string BuildMatchExists() const {
    return fmt::format("EXISTS (SELECT 1 FROM {} t WHERE {})", rows_, MatchNewKey());
  }

  const StagingLayout& staging_;
  const LoadMode load_mode_ = binding_.mapping.load_mode;
};

}  // namespace

std::vector<ApplyStatement> BuildMatchStatements(const StagingLayout& staging) {
  return LoadModeStatementBuilder(staging).BuildMatchStatements();
}

LoadModePlan PlanLoadMode(const StagingLayout& staging, int64_t rows, int64_t matched) {
  return LoadModeStatementBuilder(staging).BuildPlan(rows, matched);
}

WriteStats ComputeLoadModeStats(LoadMode load_mode, int64_t rows, int64_t matched) {
  WriteStats stats{.inserted = InsertsRows(load_mode) ? rows - matched : 0,
                   .deleted = load_mode == LoadMode::kDelete ? matched : 0};
  stats.updated = load_mode == LoadMode::kInsert ? 0 : matched - stats.deleted;
  stats.written = stats.inserted + stats.updated + stats.deleted;
  stats.discarded = rows - stats.written;
  return stats;
}

}  // namespace tailrace::sql
