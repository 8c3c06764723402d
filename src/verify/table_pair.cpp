#include "verify/table_pair.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "common/map_to_vector.h"
#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/table_selector.h"
#include "engine/reconcile/target_names.h"
#include "engine/reconcile/target_planner.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

constexpr const char* kSoftDeleteColumn = "_tailrace_deleted";

std::string CombineConditions(const std::string& left, const std::string& right) {
  if (left.empty() || right.empty()) return left + right;
  return fmt::format("({}\n) AND ({}\n)", left, right);
}

std::string NegateCondition(const std::string& condition) {
  return fmt::format("CASE WHEN ({}\n) THEN 1 ELSE 0 END = 0", condition);
}

class TablePairBuilder {
 public:
  TablePairBuilder(Source& source, Source& target, const TargetInfo& info,
                   const TransferOptions& options, const std::optional<PipelineState>& pipeline)
      : source_(source), target_(target), info_(info), options_(options), pipeline_(pipeline) {}

  std::vector<TablePair> Run(Logger& log) && {
    SelectedScans scans = SelectScans(source_, info_, options_, pipeline_, log);
    diagnostics_ = std::move(scans.diagnostics);
    std::vector<SelectedScan> compared;
    for (SelectedScan& selected : scans.tables) {
      if (!ApplyPipelineMapping(selected)) continue;
      if (source_.info().instance == info_.instance && selected.target == selected.name()) {
        selected.diagnostics.push_back(
            {.message = "the table would be compared with itself, as source and "
                        "target are the same database",
             .hint = "name the target table with --table FROM=TO or --schema"});
      }
      RefineColumnTypes(source_, selected, "");
      AddErrors(selected.diagnostics, selected.name());
      compared.push_back(std::move(selected));
    }
    ThrowIfAnyError(diagnostics_);
    ListTargetTables(compared);
    for (const SelectedScan& selected : compared) AddErrors(selected.diagnostics, selected.name());
    for (const auto& [name, group] :
         GroupByTarget<const SelectedScan>(compared, info_, std::mem_fn(&SelectedScan::target)))
      PairGroup(group);
    ThrowIfAnyError(diagnostics_);
    return std::move(pairs_);
  }

 private:
  // Sets `target_tables_`, and resolves the target names that the pipeline has not stored.
  void ListTargetTables(std::span<SelectedScan> scans) {
    std::set<TableName> targets;
    std::vector<TargetNameRequest> requests;
    for (SelectedScan& selected : scans) {
      targets.insert(selected.target);
      if (info_.case_sensitive && !info_.append_only && FindTableState(selected.name()) == nullptr)
        requests.push_back({selected.target, selected.diagnostics});
    }
    for (const TableName& name : targets) target_.IncludeTable(name);
    target_tables_ = target_.List();
    std::vector<TableName> names =
        MapToVector(target_tables_, [](const SourceTable& table) { return table.schema.name; });
    ResolveTargetNames(requests, [&](const std::string& /*schema*/) { return names; }, targets);
  }

  void AddErrors(const Diagnostics& diagnostics, const TableName& table) {
    Append(diagnostics_, Error(ErrorKind::kFatal, diagnostics)
                             .WithLocation({.table = table.ToString()})
                             .diagnostics());
  }

  [[nodiscard]] const TableState* FindTableState(const TableName& name) const {
    return pipeline_ ? FindTableByName(pipeline_->tables, name) : nullptr;
  }

  // Applies the pipeline's stored target name. Returns false if the table is outside the pipeline's
  // scope.
  bool ApplyPipelineMapping(SelectedScan& selected) const {
    const TableSelection& requested = options_.selection;
    const TableState* stored = FindTableState(selected.name());
    if (stored == nullptr)
      return !pipeline_ || !pipeline_->definition.selection.publication || requested.tables;
    const auto renames = [&](const TablePattern& pattern) {
      return !pattern.to.empty() && Matches(pattern.from, selected.name());
    };
    if (requested.schemas.empty() &&
        (!requested.tables || std::ranges::none_of(*requested.tables, renames)))
      selected.target = stored->target;
    return true;
  }

  void PairGroup(const std::vector<const SelectedScan*>& group) {
    const auto is_selected = [&](const TableState& stored) {
      return NormalizeTableName(stored.target, info_) !=
                 NormalizeTableName(group[0]->target, info_) ||
             std::ranges::any_of(group, [&](const SelectedScan* selected) {
               return selected->name() == stored.schema->name;
             });
    };
    const bool all_selected = !pipeline_ || std::ranges::all_of(pipeline_->tables, is_selected);
    const auto same_layout = [&](const SelectedScan* selected) {
      return HaveSameLayout(selected->schema(), group[0]->schema());
    };
    if (std::ranges::all_of(group, same_layout)) return AddPair(group, !all_selected);
    for (const SelectedScan* selected : group) AddPair({selected}, /*shares_target=*/true);
  }

  // `shares_target` is true if the target table also holds rows or columns of other source tables.
  void AddPair(const std::vector<const SelectedScan*>& scans, bool shares_target) {
    const SelectedScan& first = *scans[0];
    TablePair pair{.target_name = first.target,
                   .keeps_keys = target_.info().loosely_typed,
                   .diff = {.target = first.target.ToString()}};
    const auto found = std::ranges::find(
        target_tables_, NormalizeTableName(first.target, info_),
        [&](const SourceTable& table) { return NormalizeTableName(table.schema.name, info_); });
    const TableSchema* target_schema = found != target_tables_.end() ? &found->schema : nullptr;
    const auto [source_columns, target_columns] = MatchColumns(first.schema(), target_schema, pair);
    for (const SelectedScan* selected : scans) {
      const auto schema =
          std::make_shared<TableSchema>(ProjectColumns(selected->schema(), source_columns));
      if (target_schema != nullptr && FindTableState(selected->name()) == nullptr)
        AdoptTargetKey(target_schema->GetColumnNames(target_schema->primary_key), info_, *schema);
      const std::string& condition = selected->scan.condition;
      pair.tables.push_back(schema);
      pair.diff.source += (selected == &first ? "" : ", ") + selected->name().ToString();
      if (source_columns.empty()) continue;
      pair.source.selected.push_back({schema, condition});
      if (!condition.empty()) pair.source.excluded.push_back({schema, NegateCondition(condition)});
    }
    pair.source.schema = pair.target.schema = pair.tables[0];
    pair.compares_all_rows = pair.source.excluded.empty();
    if (shares_target) {
      pair.unrepairable_reason =
          "other tables go there too, and a shared target table cannot be repaired for just one of "
          "them";
      IgnoreExtras(pair, "other tables go there too");
    }
    // The table may be an excluded one under a new name, which only `sync` can detect.
    if (pipeline_ && UsesExclusions(pipeline_->definition.selection) &&
        !options_.selection.tables && FindTableState(first.name()) == nullptr)
      pair.unrepairable_reason = "the pipeline has not loaded it; run `tailrace sync` first";
    if (info_.append_only)
      pair.unrepairable_reason =
          "the target's files are append-only; reload the table with --recopy or --mode replace";
    if (target_schema != nullptr && !source_columns.empty())
      ScanTarget(*target_schema, target_columns, pair);
    pairs_.push_back(std::move(pair));
  }

  // Returns the indexes of the columns that both tables have: in `source`, and in `target_schema`.
  std::pair<std::vector<size_t>, std::vector<size_t>> MatchColumns(const TableSchema& source,
                                                                   const TableSchema* target_schema,
                                                                   TablePair& pair) const {
    std::vector<size_t> source_columns;
    std::vector<size_t> target_columns;
    if (target_schema == nullptr) pair.diff.missing_objects.emplace_back("the table");
    for (size_t index = 0; index < source.columns.size(); ++index) {
      const std::string& name = source.columns[index].name;
      if (target_schema == nullptr) {
        source_columns.push_back(index);
      } else if (const auto match = info_.FindColumn(target_schema->columns, name);
                 match != target_schema->columns.end()) {
        source_columns.push_back(index);
        target_columns.push_back(match - target_schema->columns.begin());
      } else {
        pair.diff.missing_objects.push_back("column " + name);
        pair.unrepairable_reason =
            "add the missing columns to the target, or exclude them with --exclude-columns";
      }
    }
    return {source_columns, target_columns};
  }

  void ScanTarget(const TableSchema& target_schema, const std::vector<size_t>& columns,
                  TablePair& pair) {
    const TableSchema& source = *pair.source.schema;
    const std::string live =
        target_schema.HasColumn(kSoftDeleteColumn) && !source.HasColumn(kSoftDeleteColumn)
            ? NegateCondition(target_.MakeIsTruePredicate(kSoftDeleteColumn))
            : "";
    auto schema = std::make_shared<TableSchema>(ProjectColumns(target_schema, columns));
    const Diagnostics diagnostics = target_.Check({schema});
    if (!diagnostics.empty()) return AddErrors(diagnostics, target_schema.name);
    target_.InferColumnTypes(*schema, live);
    schema->key = source.key;
    schema->primary_key = source.primary_key;
    schema->replication_options = {.soft_deletes = source.replication_options.soft_deletes};
    pair.target = {.schema = schema, .selected = {{schema, live}}};
    if (pair.compares_all_rows || !pair.finds_extras) return;
    const std::string& condition = pair.source.selected[0].condition;
    if (pair.tables.size() > 1 || !target_.Check({schema, condition}).empty()) {
      return IgnoreExtras(pair, "the target cannot apply the --where");
    }
    pair.target.selected = {{schema, CombineConditions(live, condition)}};
    pair.target.excluded = {{schema, CombineConditions(live, NegateCondition(condition))}};
  }

  static void IgnoreExtras(TablePair& pair, const char* reason) {
    pair.finds_extras = false;
    pair.diff.notes.push_back(fmt::format("extra rows are not detected, since {}", reason));
  }

  Source& source_;
  Source& target_;
  const TargetInfo& info_;
  const TransferOptions& options_;
  const std::optional<PipelineState>& pipeline_;
  std::vector<SourceTable> target_tables_;
  Diagnostics diagnostics_;
  std::vector<TablePair> pairs_;
};

}  // namespace

std::vector<TablePair> PairTables(Source& source, Source& target, const TargetInfo& info,
                                  const TransferOptions& options,
                                  const std::optional<PipelineState>& pipeline, Logger& log) {
  return TablePairBuilder(source, target, info, options, pipeline).Run(log);
}

}  // namespace tailrace
