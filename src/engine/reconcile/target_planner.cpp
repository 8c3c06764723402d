#include "engine/reconcile/target_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace {
namespace {

Diagnostics CheckTargetTable(const TableName& name, const TargetTableInspection& inspection,
                             const TargetPolicy& policy) {
  // The fix for any other error would modify the other pipeline's table.
  if (!inspection.owner.empty()) return {DescribeOwnershipConflict(name, inspection.owner)};
  Diagnostics diagnostics;
  if (policy.missing_table_hint && !inspection.exists) {
    diagnostics.push_back(
        {.message = fmt::format("target table {} does not exist", name.ToString()),
         .hint = *policy.missing_table_hint});
  }
  if (policy.requires_empty_table && inspection.has_rows)
    diagnostics.push_back(DescribeNonEmptyTarget(name));
  Append(diagnostics, inspection.diagnostics);
  if (policy.rebuilds) return diagnostics;
  Append(diagnostics, inspection.alter_errors);
  // A schema change that cannot be applied also explains the mismatches.
  const bool is_unalterable = policy.alters && !inspection.alter_errors.empty();
  if (policy.requires_matching_schema && !is_unalterable)
    Append(diagnostics, inspection.schema_mismatches);
  return diagnostics;
}

}  // namespace

TableName NormalizeTableName(const TableName& name, const TargetInfo& target) {
  return target.case_sensitive ? name : TableName{Lowercase(name.schema), Lowercase(name.table)};
}

Diagnostic DescribeNameCollision(const TableName& name, const TableName& first_name) {
  return {.message = fmt::format(
              "the target cannot distinguish {} from {}, because its names are case-insensitive",
              name.ToString(), first_name.ToString()),
          .hint = "map one of them to another table with --table FROM=TO or --schema"};
}

bool HaveSameLayout(const TableSchema& left, const TableSchema& right) {
  const auto is_same = [](const Column& a, const Column& b) {
    return a.name == b.name && a.type == b.type && a.codec == b.codec;
  };
  return std::ranges::equal(left.columns, right.columns, is_same) && left.key == right.key;
}

void InspectTargets(Target& target, std::span<const InspectionRequest> requests) {
  const std::vector<TableMapping> mappings = MapToVector(requests, &InspectionRequest::mapping);
  for (size_t index = 0; TargetTableInspection& inspection : target.Inspect(mappings))
    requests[index++].result = std::move(inspection);
}

TargetTablePlan PlanTargetTable(const TableName& name, const TargetTableInspection& inspection,
                                const TargetPolicy& policy) {
  if (Diagnostics diagnostics = CheckTargetTable(name, inspection, policy); !diagnostics.empty())
    return {.action = TargetAction::kRefuse, .diagnostics = std::move(diagnostics)};
  if (!inspection.exists) return {.action = TargetAction::kCreate};
  if (!policy.rebuilds) {
    const bool alters = policy.alters || inspection.needs_metadata_columns;
    return {.action = alters ? TargetAction::kAlter : TargetAction::kReuse};
  }
  TargetTablePlan plan{.action = TargetAction::kRebuild};
  if (inspection.has_dependent_objects || inspection.has_target_only_columns) {
    plan.warning = name.ToString() +
                   " is dropped and re-created, without the objects that were added to it manually";
  }
  return plan;
}

}  // namespace tailrace
