#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/spi/target.h"

// The planning of target tables, which all commands share: GroupByTarget(), then InspectTargets(),
// then PlanTargetTable(). A command's policy may depend on the inspections.
namespace tailrace {

// Returns `name` in lowercase if the target's identifiers are case-insensitive.
TableName NormalizeTableName(const TableName& name, const TargetInfo& target);

// Groups the elements of `tables` by the normalized result of `get_target_name`, keeping their
// order.
template <typename Table, typename GetTargetName>
std::map<TableName, std::vector<Table*>> GroupByTarget(std::span<Table> tables,
                                                       const TargetInfo& target,
                                                       const GetTargetName& get_target_name) {
  std::map<TableName, std::vector<Table*>> groups;
  for (Table& table : tables)
    groups[NormalizeTableName(get_target_name(table), target)].push_back(&table);
  return groups;
}

// For two different target names in one group.
Diagnostic DescribeNameCollision(const TableName& name, const TableName& first_name);

// Returns whether the rows of both tables have the same columns, encodings and key.
bool HaveSameLayout(const TableSchema& left, const TableSchema& right);

struct InspectionRequest {
  TableMapping mapping;
  TargetTableInspection& result;
};

// Inspects all tables in one call, because the plan of each depends on its foreign keys to the
// others.
void InspectTargets(Target& target, std::span<const InspectionRequest> requests);

// What a command intends to do with a target table, and what it requires of that table.
struct TargetPolicy {
  bool alters = false;  // The inspected mapping has a schema change.
  bool rebuilds = false;
  bool requires_empty_table = false;
  bool requires_matching_schema = true;
  // If set, the table must exist, and this is the hint for the error.
  std::optional<std::string> missing_table_hint;
};

enum class TargetAction : uint8_t { kCreate, kReuse, kAlter, kRebuild, kRefuse };

struct TargetTablePlan {
  TargetAction action = TargetAction::kRefuse;
  Diagnostics diagnostics;  // Empty unless `action` is kRefuse.
  std::string warning;      // Empty if there is none.
};

// Decides what to do with the target table `name`.
TargetTablePlan PlanTargetTable(const TableName& name, const TargetTableInspection& inspection,
                                const TargetPolicy& policy);

}  // namespace tailrace
