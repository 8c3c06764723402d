#include "copy/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "copy/commit_groups.h"
#include "copy/key_references.h"
#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/target_names.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

// Source tables that are copied into one target table.
using SharedTargetTables = std::vector<CopyTable*>;

// Returns a schema with the union of the columns of `group`.
SchemaPtr MergeSchemas(const SharedTargetTables& group, const TargetInfo& target) {
  auto merged = std::make_shared<TableSchema>(group[0]->selected.schema());
  std::map<std::string, size_t> table_counts;
  for (const CopyTable* table : group) {
    const TableSchema& schema = table->selected.schema();
    merged->has_row_security = merged->has_row_security || schema.has_row_security;
    if (schema.GetColumnNames(schema.key) != merged->GetColumnNames(merged->key))
      merged->key.clear();
    if (schema.GetColumnNames(schema.primary_key) != merged->GetColumnNames(merged->primary_key))
      merged->primary_key.clear();
    for (const Column& column : schema.columns) {
      ++table_counts[target.NormalizeColumnName(column.name)];
      const auto known = target.FindColumn(merged->columns, column.name);
      if (known == merged->columns.end()) {
        merged->columns.push_back(column);
        continue;
      }
      known->nullable = known->nullable || column.nullable;
      if (GetTypeCompatibility(column.type, known->type) == TypeCompatibility::kAssignable)
        continue;
      known->type = GetTypeCompatibility(known->type, column.type) == TypeCompatibility::kAssignable
                        ? column.type
                        : Type();
    }
  }
  for (int id = 0; Column& column : merged->columns) {
    column.id = ++id;
    column.nullable =
        column.nullable || table_counts[target.NormalizeColumnName(column.name)] < group.size();
    if (column.nullable || column.type.kind != TypeKind::kInteger)
      column.identity = IdentityGeneration::kNone;
  }
  return merged;
}

std::string DescribeAction(const CopyTable& table) {
  if (table.mode == LoadMode::kNone) return "skip it";
  if (table.discards_all) return "discard its rows, as the target has no such table";
  const std::string mode =
      table.mode == LoadMode::kAdd ? "" : fmt::format(", in mode {}", GetName(table.mode));
  return (table.inspection.exists ? "copy it into the existing table"
                                  : "copy it into a new table") +
         mode;
}

class CopyPlanner {
 public:
  CopyPlanner(Source& source, Target& target, const TransferOptions& options,
              const CopyOptions& copy)
      : source_(source), target_(target), options_(options), copy_(copy) {}

  CopyPlan Run(Logger& log) && {
    if (source_.info().embedded && source_.info().instance == target_.info().instance) {
      ThrowIfAnyError({{.message = "the source and the target are the same file",
                        .hint = "name another target"}});
    }
    SelectedScans scans = SelectScans(source_, target_.info(), options_, {}, log);
    plan_.report.diagnostics = std::move(scans.diagnostics);
    std::vector<TargetNameRequest> requests;
    requests.reserve(scans.tables.size());
    for (SelectedScan& scan : scans.tables) requests.push_back({scan.target, scan.diagnostics});
    ResolveTargetNames(requests, target_);
    for (SelectedScan& selected : scans.tables) AddTable(std::move(selected));
    const auto get_target_name = [](const CopyTable& table) { return table.selected.target; };
    auto groups = GroupByTarget(std::span(plan_.tables), target_.info(), get_target_name);
    for (auto& [name, group] : groups) {
      std::erase_if(group, [](const CopyTable* table) { return table->mode == LoadMode::kNone; });
      PlanSharedTarget(group);
    }
    // The existing target tables determine how rows are written, so inspect before planning.
    InspectTargetTables();
    for (const auto& [name, group] : groups) {
      for (CopyTable* table : group) AdaptToTarget(*table, group);
    }
    ResolveKeyReferences(plan_.tables, target_.info());
    PlanCommitGroups(plan_, copy_);
    InspectTargetTables();
    for (CopyTable& table : plan_.tables) AddToReport(table);
    return std::move(plan_);
  }

 private:
  void AddTable(SelectedScan selected) {
    const LoadMode mode = GetTableOptionOr(options_.mode, selected.name(), LoadMode::kAdd);
    if (mode == LoadMode::kNone) {
      selected.diagnostics.clear();
    } else {
      RefineColumnTypes(source_, selected, selected.scan.condition);
      if (source_.info().instance == target_.info().instance && selected.target == selected.name())
        selected.diagnostics.push_back(DescribeSelfCopy());
    }
    const TableMapping mapping{
        .schema = selected.scan.table,
        .target = selected.target,
        .send = GetTableOptionOr(options_.send, selected.name(), SendMode::kAuto),
        .batch_size = options_.batch_size,
        .may_discard_history = mode == LoadMode::kReplace,
        .load_mode = mode,
        .streams_changes = false,
        .unlogged = copy_.unlogged};
    plan_.tables.push_back({.selected = std::move(selected), .mode = mode, .mapping = mapping});
  }

  void PlanSharedTarget(const SharedTargetTables& group) {
    if (group.size() < 2) return;
    const SchemaPtr merged = MergeSchemas(group, target_.info());
    const TableName& target = group[0]->selected.target;
    for (CopyTable* table : group) {
      table->mapping.merged_schema = merged;
      if (table->selected.target != target)
        table->selected.diagnostics.push_back(
            DescribeNameCollision(table->selected.target, target));
    }
  }

  void InspectTargetTables() {
    std::vector<InspectionRequest> requests;
    for (CopyTable& table : plan_.tables) {
      if (table.is_written()) requests.push_back({table.mapping, table.inspection});
    }
    InspectTargets(target_, requests);
  }

  void AdaptToTarget(CopyTable& table, const SharedTargetTables& group) {
    const TargetTableInspection& inspection = table.inspection;
    TableSchema schema = table.selected.schema();
    if (MatchesRows(table.mode)) AdoptTargetKey(inspection.primary_key, target_.info(), schema);
    if (table.mode == LoadMode::kDelete && !schema.key.empty())
      schema = ProjectColumns(schema, schema.key);
    table.selected.scan.table = std::make_shared<const TableSchema>(schema);
    // Identifies the table by name, because stored rejects outlive the source's table IDs.
    schema.id = fmt::format("{} -> {}", schema.name.ToString(), table.selected.target.ToString());
    table.mapping.schema = std::make_shared<const TableSchema>(schema);

    table.discards_all =
        !inspection.exists && std::ranges::none_of(group, InsertsRows, &CopyTable::mode);
    table.policy.requires_empty_table =
        table.mode == LoadMode::kAdd &&
        !std::ranges::contains(group, LoadMode::kReplace, &CopyTable::mode);
  }

  void AddToReport(CopyTable& table) {
    Diagnostics diagnostics = table.selected.diagnostics;
    // A table that another pipeline owns is refused even if it does not exist yet.
    if (table.is_written() || !table.inspection.owner.empty())
      Append(diagnostics,
             PlanTargetTable(table.selected.target, table.inspection, table.policy).diagnostics);
    for (Diagnostic& diagnostic : diagnostics)
      diagnostic.location.table = table.selected.name().ToString();
    Append(plan_.report.diagnostics, diagnostics);
    TableActionPlan& action_plan = plan_.report.plans[table.selected.name()];
    action_plan = {.target = table.selected.target, .action = DescribeAction(table)};
    if (!table.is_written() || !table.inspection.plan) return;
    action_plan.plan = table.inspection.plan;
    action_plan.target_sql = table.inspection.sql;
    for (const auto& [column, origin] : table.key_origins) {
      action_plan.plan->notes.push_back(fmt::format(
          "column {} gets the new keys of {}", table.selected.schema().columns[column].name,
          plan_.tables[origin].selected.name().ToString()));
    }
  }

  Source& source_;
  Target& target_;
  const TransferOptions& options_;
  const CopyOptions& copy_;
  CopyPlan plan_;
};

}  // namespace

bool CopyTable::UsesNewKeysFrom(size_t origin) const {
  return std::ranges::contains(std::views::values(key_origins), origin);
}

bool CopyTable::References(const CopyTable& parent) const {
  return std::ranges::any_of(inspection.foreign_keys, [&](const ForeignKey& key) {
    return key.child == selected.target && key.parent == parent.selected.target;
  });
}

CopyPlan PlanCopy(Source& source, Target& target, const TransferOptions& options,
                  const CopyOptions& copy, Logger& log) {
  return CopyPlanner(source, target, options, copy).Run(log);
}

}  // namespace tailrace
