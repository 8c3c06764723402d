#include "engine/reconcile/target_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

namespace tailrace {
namespace {

TEST(TargetPlanner, GroupsNamesAsTheTargetResolvesThem) {
  const std::vector<TableName> names{{"s", "Orders"}, {"s", "items"}, {"S", "orders"}};
  EXPECT_EQ(GroupByTarget(std::span(names), {.case_sensitive = true}, std::identity()).size(), 3U);
  const auto groups = GroupByTarget(std::span(names), {.case_sensitive = false}, std::identity());
  EXPECT_EQ(groups.size(), 2U);
  EXPECT_EQ(groups.at({"s", "orders"}), (std::vector{&names.front(), &names.back()}));
}

TEST(TargetPlanner, ChoosesTheActionAndItsErrors) {
  using enum TargetAction;
  const TargetTableInspection populated{.exists = true, .has_rows = true};
  const TargetTableInspection incompatible{.exists = true,
                                           .schema_mismatches = {{.message = "mismatch"}},
                                           .alter_errors = {{.message = "unalterable"}}};
  TargetTableInspection owned = incompatible;
  owned.owner = "other";
  const struct {
    const char* name;
    TargetTableInspection inspection;
    TargetPolicy policy;
    TargetAction expected_action;
    std::vector<std::string> expected_errors;
  } cases[] = {
      {"new table", {}, {.rebuilds = true}, kCreate, {}},
      {"missing table",
       {},
       {.missing_table_hint = "reload"},
       kRefuse,
       {"target table s.t does not exist"}},
      {"existing table", populated, {}, kReuse, {}},
      {"existing rows",
       populated,
       {.requires_empty_table = true},
       kRefuse,
       {"the target table s.t already holds rows"}},
      {"schema change", populated, {.alters = true}, kAlter, {}},
      {"metadata columns", {.exists = true, .needs_metadata_columns = true}, {}, kAlter, {}},
      {"impossible schema change", incompatible, {.alters = true}, kRefuse, {"unalterable"}},
      {"no schema change", incompatible, {}, kRefuse, {"unalterable", "mismatch"}},
      {"rebuild", incompatible, {.rebuilds = true}, kRebuild, {}},
      {"other owner", owned, {}, kRefuse, {"the target table s.t belongs to pipeline 'other'"}},
  };
  for (const auto& test_case : cases) {
    const TargetTablePlan plan =
        PlanTargetTable({"s", "t"}, test_case.inspection, test_case.policy);
    std::vector<std::string> errors(plan.diagnostics.size());
    std::ranges::transform(plan.diagnostics, errors.begin(), &Diagnostic::message);
    EXPECT_EQ(plan.action, test_case.expected_action) << test_case.name;
    EXPECT_EQ(errors, test_case.expected_errors) << test_case.name;
  }
}

}  // namespace
}  // namespace tailrace
