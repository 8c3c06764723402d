#include "feed/schema_reconciler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "engine/connector_support/common_errors.h"
#include "engine/reconcile/target_names.h"
#include "engine/reconcile/target_planner.h"
#include "feed/exclusions.h"
#include "feed/schema_inference.h"
#include "model/schema/table_pattern.h"

namespace tailrace::feed {
namespace {

// The source tables that map to one target table. Stored tables come first.
struct SharedTargetGroup {
  std::vector<InferredTable*> members;
  const TableState* stored = nullptr;  // A member that already writes to the target.
  std::string suspension_reason;
  TableMapping mapping;
  TargetTableInspection inspection;
  LoadMode load_mode = LoadMode::kAdd;
  std::vector<std::string> changes;
  bool rejects_duplicate_keys = false;

  [[nodiscard]] InferredTable& first() const { return *members[0]; }
};

bool HasSameColumns(const TableSchema& left, const TableSchema& right) {
  return std::ranges::equal(left.columns, right.columns, {}, &Column::name, &Column::name) &&
         left.key == right.key && left.replication_options == right.replication_options;
}

std::shared_ptr<const SchemaChange> MakeWideningChange(const TableState& stored,
                                                       const TableSchema& current) {
  SchemaChange schema_change{
      .before = stored.schema, .from = stored.target, .keeps_columns = true, .widens = true};
  for (const Column& column : current.columns) {
    if (stored.schema->HasColumn(column.name)) {
      schema_change.previous_column_names[column.name] = column.name;
    } else {
      const std::optional<std::string>* fill = current.history.FindBackfillValue(column.name);
      schema_change.backfill_values.emplace_back(column.name,
                                                 fill != nullptr ? *fill : std::nullopt);
    }
  }
  return std::make_shared<const SchemaChange>(std::move(schema_change));
}

class FeedSchemaReconciler {
 public:
  FeedSchemaReconciler(FeedStateCoordinator& coordinator, const SyncOptions& options,
                       const TableErrors& failed)
      : coordinator_(coordinator), options_(options), failed_(failed) {}

  FeedSchemaPlan Reconcile(const EventBatch& event_batch) && {
    const TableSelection& requested = state_.definition.selection;
    FeedState feed_state = state_.checkpoint.feed_state;
    for (const TableState& table : state_.tables)
      RecordMatches(table.schema->name, requested, feed_state);
    RecordExclusions(event_batch, requested, feed_state);
    schema_plan_.selection = ApplyRenames(requested, feed_state);
    inferred_tables_ =
        InferTables(state_.tables, event_batch.tables, schema_plan_.selection, target_.info());
    for (InferredTable& inferred : inferred_tables_)
      inferred.is_stale_epoch = GetEpochDelta(inferred) < 0;
    pipeline_plan().warnings =
        CheckExclusions(inferred_tables_, requested, coordinator_.GetStoredSelection(), feed_state);
    if (!coordinator_.context().Allows(Risk::kPartialHistory) && !reinitializes_)
      CheckSelectionChanges();
    BuildGroups();
    InspectTargetTables();
    std::erase_if(groups_, [](const SharedTargetGroup& group) {
      return group.stored == nullptr && group.first().schema.columns.empty();
    });
    std::vector<InspectionRequest> requests;
    for (SharedTargetGroup& group : groups_) {
      if (!group.suspension_reason.empty()) continue;
      CheckSharedTarget(group);
      PlanGroup(group);
      requests.push_back({group.mapping, group.inspection});
    }
    InspectTargets(target_, requests);
    for (SharedTargetGroup& group : groups_) {
      if (group.suspension_reason.empty()) ApplyInspection(group);
      AddGroupToPlan(group);
    }
    for (const TableState& table : state_.tables) {
      if (FindTable(pipeline_plan().tables, table.schema->id) != nullptr) continue;
      pipeline_plan().warnings.push_back(
          fmt::format("{} is no longer replicated; target table {} is kept",
                      table.schema->name.ToString(), table.target.ToString()));
    }
    std::ranges::stable_sort(pipeline_plan().tables, {},
                             [](const TableState& t) { return t.schema->name; });
    return std::move(schema_plan_);
  }

 private:
  PipelinePlan& pipeline_plan() { return schema_plan_.pipeline_plan; }

  [[nodiscard]] int64_t GetEpochDelta(const InferredTable& inferred) const {
    const auto known = state_.checkpoint.epochs.find(inferred.schema.id);
    if (inferred.observed == nullptr || inferred.observed->epoch == 0 ||
        known == state_.checkpoint.epochs.end())
      return 0;
    return inferred.observed->epoch - known->second;
  }

  void CheckSelectionChanges() {
    for (InferredTable& inferred : inferred_tables_) {
      if (inferred.stored == nullptr) continue;
      for (const auto& [column, id] : inferred.stored->schema->excluded_column_ids) {
        if (inferred.schema.excluded_column_ids.contains(column)) continue;
        inferred.diagnostics.push_back(AddAllowHint(
            {.message = fmt::format(
                 "column {} was not selected so far, and would be NULL in older rows", column),
             .location = {.table = inferred.schema.name.ToString()},
             .hint = "add --recopy '*' to empty the tables and read the feed from its start"}));
      }
    }
    for (const TableState& table : state_.tables) {
      const TableName& name = table.schema->name;
      if (IsTableSelected(name, schema_plan_.selection) ||
          !IsTableSelected(name, state_.definition.selection))
        continue;
      pipeline_plan().diagnostics.push_back(AddAllowHint(
          {.message =
               "an excluded table was renamed to this name, so the target table would get no "
               "more changes",
           .location = {.table = name.ToString()},
           .hint = "exclude it too; or name it with --table, and add --recopy '*'"}));
    }
  }

  void BuildGroups() {
    std::vector<TargetNameRequest> requests;
    requests.reserve(inferred_tables_.size());
    for (InferredTable& table : inferred_tables_)
      requests.push_back({table.target, table.diagnostics, table.stored});
    ResolveTargetNames(requests, target_);
    for (const auto& [name, members] : GroupByTarget(std::span(inferred_tables_), target_.info(),
                                                     std::mem_fn(&InferredTable::target))) {
      SharedTargetGroup& group = groups_.emplace_back();
      for (InferredTable* inferred : members) AddMember(group, *inferred);
    }
    // Restores the order of `inferred_tables_`.
    std::ranges::sort(groups_, {}, [](const SharedTargetGroup& group) { return group.members[0]; });
  }

  void AddMember(SharedTargetGroup& group, InferredTable& inferred) const {
    group.members.push_back(&inferred);
    const TableState* stored = inferred.stored;
    if (stored != nullptr && stored->target != inferred.target && !reinitializes_) {
      inferred.AddError(fmt::format("the target table would be {}, not {}",
                                    inferred.target.ToString(), stored->target.ToString()),
                        fmt::format("name the earlier one; or {}", kRereadFeedHint));
    }
    if (stored != nullptr && stored->target == inferred.target &&
        !stored->snapshot_position.empty())
      group.stored = stored;
    if (stored != nullptr && !reinitializes_ && !stored->suspension_reason.empty())
      group.suspension_reason = stored->suspension_reason;
    if (const auto failure = failed_.find(inferred.schema.name.ToString());
        failure != failed_.end())
      group.suspension_reason = failure->second.FormatReason();
  }

  // Reads column types and keys from existing target tables.
  void InspectTargetTables() {
    const auto has_new_columns = [](const SharedTargetGroup& group) {
      return group.stored == nullptr ||
             group.first().schema.columns.size() > group.stored->schema->columns.size();
    };
    std::vector<InspectionRequest> requests;
    for (SharedTargetGroup& group : groups_) {
      if (has_new_columns(group))
        requests.push_back(
            {{std::make_shared<TableSchema>(group.first().schema), group.first().target},
             group.inspection});
    }
    if (!requests.empty()) InspectTargets(target_, requests);
    for (const SharedTargetGroup& group : groups_) {
      const TargetTableInspection* existing = has_new_columns(group) ? &group.inspection : nullptr;
      for (InferredTable* inferred : group.members) {
        if (existing != nullptr && inferred->schema.columns.empty())
          PlanTruncateOnly(*inferred, *existing);
        if (inferred->schema.columns.empty()) continue;
        if (existing != nullptr) AdoptTypes(*inferred, *existing, target_.info());
        ChooseKey(*inferred, schema_plan_.selection,
                  inferred->stored == nullptr ? existing : nullptr, target_.info());
        const LoadMode mode =
            GetTableOptionOr(options_.mode, inferred->schema.name, LoadMode::kReplace);
        if (group.stored != nullptr) {
          const bool keeps_rows = !reinitializes_ || mode != LoadMode::kReplace;
          MarkDecimalKeys(inferred->schema, keeps_rows ? group.stored->schema.get() : nullptr);
        } else if (existing == nullptr || !existing->has_rows || mode == LoadMode::kReplace) {
          MarkDecimalKeys(inferred->schema, nullptr);
        }
      }
    }
  }

  // Handles a table whose only event is a truncate, which names no columns and matters only if the
  // target has rows.
  void PlanTruncateOnly(const InferredTable& inferred, const TargetTableInspection& existing) {
    if (!existing.has_rows || inferred.observed == nullptr) return;
    if (!existing.owner.empty()) {
      pipeline_plan().diagnostics.push_back(
          DescribeOwnershipConflict(inferred.target, existing.owner));
    } else if (FindTableOption(options_.mode, inferred.schema.name) == nullptr) {
      pipeline_plan().diagnostics.push_back(DescribeNonEmptyTarget(inferred.target));
    } else if (inferred.schema.replication_options.soft_deletes) {
      pipeline_plan().diagnostics.push_back(
          {.message = "the table's first event is a truncate, and rows cannot "
                      "be soft-deleted before their columns are known",
           .location = {.table = inferred.schema.name.ToString()},
           .hint = "run the command again once it has further events"});
    }
    schema_plan_.actions.push_back(
        {{std::make_shared<TableSchema>(inferred.schema), inferred.target}, LoadMode::kReplace});
  }

  static void CheckSharedTarget(const SharedTargetGroup& group) {
    const InferredTable& first = group.first();
    for (InferredTable* inferred : std::span(group.members).subspan(1)) {
      if (inferred->target == first.target &&
          (inferred->may_share_target || first.may_share_target) &&
          HasSameColumns(inferred->schema, first.schema))
        continue;
      inferred->AddError(
          fmt::format("{} and {} would both go to {}", first.schema.id, inferred->schema.id,
                      first.target.ToString()),
          "send one of them elsewhere with --schema FROM=TO or --table FROM=TO; or, if they have "
          "the same key and options and are meant to be merged, name that table for both");
    }
  }

  void PlanGroup(SharedTargetGroup& group) {
    InferredTable& inferred = group.first();
    const auto schema = std::make_shared<const TableSchema>(inferred.schema);
    group.mapping = MakeTableMapping({.schema = schema, .target = inferred.target}, options_);
    const LoadMode mode = GetTableOptionOr(options_.mode, schema->name, LoadMode::kAdd);
    const bool clears = mode == LoadMode::kReplace || mode == LoadMode::kAdd;
    if (group.stored == nullptr) {
      group.load_mode = mode == LoadMode::kReplace ? mode : LoadMode::kAdd;
      return;
    }
    const TableSchema& before = *group.stored->schema;
    group.changes =
        DescribeSchemaChanges(NormalizeForComparison(before), NormalizeForComparison(*schema));
    const bool has_different_key =
        before.GetColumnNames(before.key) != schema->GetColumnNames(schema->key);
    const bool rekeyed = has_different_key && !before.key.empty();
    const bool conflicts = rekeyed || before.replication_options != schema->replication_options;
    const bool empties = GetEpochDelta(inferred) > 0 && group.members.size() == 1 &&
                         !before.replication_options.soft_deletes;
    if (empties && before.replication_options == schema->replication_options && has_different_key) {
      // A new epoch resends all rows. A key change ends the earlier epochs immediately.
      group.load_mode = group.stored->created ? LoadMode::kRebuild : LoadMode::kReplace;
      schema_plan_.epochs[schema->id] = inferred.observed->epoch - 1;
      return;
    }
    const bool keeps_soft_deleted_rows =
        before.replication_options.soft_deletes && mode != LoadMode::kReplace &&
        schema->replication_options.soft_deletes && !target_.info().append_only;
    if (reinitializes_ && clears && keeps_soft_deleted_rows) {
      group.load_mode = LoadMode::kSoftDelete;
      if (conflicts)
        return inferred.diagnostics.push_back(
            DescribeSoftDeleteLoss(schema->name, inferred.target));
    } else if (reinitializes_ && clears) {
      group.load_mode =
          conflicts && group.stored->created ? LoadMode::kRebuild : LoadMode::kReplace;
      if (conflicts) return;
    } else if (conflicts) {
      inferred.AddError(
          rekeyed ? fmt::format("its key is now ({}), and the target table's is ({})",
                                Join(schema->GetColumnNames(schema->key)),
                                Join(before.GetColumnNames(before.key)))
                  : "the target table has other options: " + Join(group.changes, "; "),
          "keep the earlier one with --key or the same options; or give the new one, and "
          "--recopy '*' to empty the tables and read the feed from its start");
      return;
    }
    if (group.changes.empty()) return;
    if (options_.on_schema_change == OnSchemaChange::kStop && !reinitializes_) {
      inferred.AddError(
          "the source schema no longer matches the target table: " + Join(group.changes, "; "),
          "run once with --on-schema-change follow");
    }
    group.mapping.schema_change = MakeWideningChange(*group.stored, *schema);
  }

  // Clears the table's identity, so that the tables of a group compare as equal and columns match
  // by name.
  static TableSchema NormalizeForComparison(TableSchema table) {
    table.id = {};
    table.name = {};
    for (Column& column : table.columns) column.id = static_cast<int>(StableHash(column.name));
    return table;
  }

  // Whether the source does not enforce the key, and an insert that matches a row is a duplicate.
  [[nodiscard]] bool RejectsDuplicateKeys(const SharedTargetGroup& group) const {
    const TableSchema& schema = group.first().schema;
    const ObservedSchema* observed = group.first().observed;
    const std::vector<std::string> key = schema.GetColumnNames(schema.key);
    const bool is_enforced = group.members.size() == 1 && observed != nullptr &&
                             !observed->has_unenforced_key &&
                             (std::ranges::is_permutation(key, observed->key) ||
                              std::ranges::is_permutation(key, observed->identity));
    if (key.empty() || is_enforced) return false;
    const auto is_stored = [](const InferredTable* member) { return member->stored != nullptr; };
    if (group.stored != nullptr && !reinitializes_ && group.stored->schema->key == schema.key &&
        std::ranges::all_of(group.members, is_stored))
      return group.stored->rejects_duplicate_keys;
    // The feed may insert the rows that --mode keeps.
    return !group.inspection.has_rows ||
           GetTableOptionOr(options_.mode, schema.name, LoadMode::kReplace) == LoadMode::kReplace;
  }

  void ApplyInspection(SharedTargetGroup& group) {
    InferredTable& inferred = group.first();
    TargetTableInspection& inspection = group.inspection;
    group.rejects_duplicate_keys = RejectsDuplicateKeys(group);
    TargetPolicy policy{
        .alters = group.mapping.schema_change != nullptr,
        .rebuilds = group.load_mode == LoadMode::kRebuild,
        .requires_empty_table = group.stored == nullptr &&
                                FindTableOption(options_.mode, inferred.schema.name) == nullptr};
    if (group.stored != nullptr && !reinitializes_) policy.missing_table_hint = kRereadFeedHint;
    if (!policy.alters) {
      // A lake's directories may conflict with a column that its files already have.
      if (ClearsRows(group.load_mode)) inspection.alter_errors.clear();
      for (Diagnostic& conflict : inspection.alter_errors) conflict.hint = kRereadFeedHint;
    }
    const TargetTablePlan plan = PlanTargetTable(inferred.target, inspection, policy);
    Append(inferred.diagnostics, Error(ErrorKind::kTable, plan.diagnostics)
                                     .WithLocation({.table = inferred.schema.name.ToString()})
                                     .diagnostics());
    if (!plan.warning.empty()) pipeline_plan().warnings.push_back(plan.warning);
    if (group.stored == nullptr || reinitializes_ || ClearsRows(group.load_mode) ||
        plan.action == TargetAction::kAlter) {
      TableMapping mapping = group.mapping;
      if (plan.action == TargetAction::kCreate) mapping.schema_change = nullptr;
      schema_plan_.actions.push_back({mapping, group.load_mode});
    }
    std::string action = inspection.exists ? "apply its events" : "apply its events to a new table";
    if (inspection.has_rows && ClearsRows(group.load_mode))
      action += ", replacing the existing rows";
    for (const InferredTable* member : group.members) {
      pipeline_plan().plans[member->schema.name] = {.target = inferred.target,
                                                    .action = action,
                                                    .plan = inspection.plan,
                                                    .target_sql = inspection.sql,
                                                    .inspection = inspection};
    }
    if (group.mapping.schema_change) {
      pipeline_plan().notes.push_back(fmt::format(
          "{} has changed: {}", inferred.schema.name.ToString(), Join(group.changes, "; ")));
    }
  }

  void AddGroupToPlan(const SharedTargetGroup& group) {
    for (const InferredTable* inferred : group.members) {
      const bool is_suspended = !group.suspension_reason.empty();
      TableState& table = pipeline_plan().tables.emplace_back(
          is_suspended && inferred->stored != nullptr
              ? *inferred->stored
              : TableState{.schema = std::make_shared<const TableSchema>(inferred->schema),
                           .target = inferred->target,
                           .phase = TablePhase::kStreaming,
                           .created = group.stored != nullptr && group.stored->created});
      table.suspension_reason = group.suspension_reason;
      if (!is_suspended) {
        table.rejects_duplicate_keys = group.rejects_duplicate_keys;
        if (inferred->stored != nullptr)
          table.snapshot_position = inferred->stored->snapshot_position;
        table.snapshot_position["feed"] = "0";  // The pipeline now owns the target table.
        Append(pipeline_plan().diagnostics, inferred->diagnostics);
        continue;
      }
      pipeline_plan().suspended[table.schema->id] = {
          table.schema->name,
          {{group.suspension_reason,
            {.table = table.schema->name.ToString()},
            "its events are skipped until the feed is read again with --recopy '*'"}}};
    }
  }

  FeedStateCoordinator& coordinator_;
  const SyncOptions& options_;
  const TableErrors& failed_;
  const PipelineState& state_ = coordinator_.state();
  Target& target_ = coordinator_.target();
  const bool reinitializes_ = coordinator_.reinitializes();  // The feed is read from its start.
  std::vector<InferredTable> inferred_tables_;
  std::vector<SharedTargetGroup> groups_;
  FeedSchemaPlan schema_plan_;
};

}  // namespace

FeedSchemaPlan ReconcileFeedSchemas(const EventBatch& event_batch,
                                    FeedStateCoordinator& coordinator, const SyncOptions& options,
                                    const TableErrors& failed) {
  return FeedSchemaReconciler(coordinator, options, failed).Reconcile(event_batch);
}

std::string ComputeSignature(const ObservedSchema& observed) {
  std::string signature =
      fmt::format("{:?}{}{}{}{}{}{}", observed.id, observed.has_changes, observed.epoch,
                  observed.keyless, observed.key, observed.conflicting_key, observed.identity);
  for (const Column& column : observed.columns)
    signature += fmt::format("{:?}{}/{}", column.name, column.type.native, column.type.modifier);
  return signature;
}

}  // namespace tailrace::feed
