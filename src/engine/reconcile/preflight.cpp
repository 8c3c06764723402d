#include "engine/reconcile/preflight.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/random_id.h"
#include "common/strings.h"
#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/table_selector.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

constexpr const char* kEveryTable = "*";

std::vector<Position> GetPositionsAhead(const PipelineState& state, const ChangeLog& log) {
  const std::optional<Position>& position = state.checkpoint.position;
  if (!position) return {};
  std::set<Position> ahead;
  for (const TableState& table : state.tables) {
    if (!table.suspension_reason.empty()) continue;
    if (!table.needs_load()) {
      ahead.insert(table.snapshot_position);
    } else if (!table.load_progress.resume_token.empty()) {
      ahead.insert(table.load_progress.snapshot_position);
    }
  }
  std::erase_if(
      ahead, [&](const Position& other) { return other.empty() || log.Covers(*position, other); });
  return {ahead.begin(), ahead.end()};
}

}  // namespace

void AttachCodecs(const Source& source, std::vector<TableState>& tables) {
  for (TableState& table : tables) {
    auto schema = std::make_shared<TableSchema>(*table.schema);
    for (Column& column : schema->columns) {
      column.codec = &source.GetColumnCodec(column);
      // The flag is not stored, and a table that was dropped at the source is not described again.
      column.generated = true;
    }
    table.schema = std::move(schema);
  }
}

Subscription MakeSubscription(const PipelineState& state, const SyncOptions& options) {
  return {.id = state.definition.id.empty() ? GenerateRandomId() : state.definition.id,
          .publication = MergeSelection(state.definition.selection, options.selection).publication,
          .may_alter_tables = options.fix_source,
          .needs_full_row_images = [strategies = options.strategy](const TableName& name) {
            return IsVersioned(GetTableOptionOr(strategies, name, ApplyStrategy::kAuto));
          }};
}

bool HasLogGap(const Diagnostics& problems) {
  return std::ranges::contains(problems, ErrorCode::kLogGap, &Diagnostic::code);
}

PreflightCheck::PreflightCheck(PipelineState& state, const SyncOptions& options,
                               const Subscription& subscription, PipelineConnections connections,
                               Logger& log)
    : state_(state),
      options_(options),
      subscription_(subscription),
      connections_(connections),
      log_(log),
      selection_(MergeSelection(state.definition.selection, options.selection)),
      reinitializes_(std::ranges::contains(options.recopy, kEveryTable)) {
  const bool is_same_source =
      state.definition.source_identity == connections.source.info().identity;
  if (is_same_source) renames_from_ = state.checkpoint.position;
  if (reinitializes_) state.checkpoint.position.reset();
  // The stored position is valid only for the same source and publication.
  if (state.checkpoint.position && !is_same_source)
    ThrowIfAnyError({DescribeSourceMismatch(state, connections.source.info())});
  if (state.checkpoint.position &&
      selection_.publication != state.definition.selection.publication) {
    ThrowIfAnyError(
        {{.message = fmt::format("pipeline '{}' was set up with another publication", state.name),
          .hint = "remove --publication, or add --recopy '*' to reinitialize the pipeline with it",
          .code = ErrorCode::kPublicationMismatch}});
  }
  IncludeSchemas(selection_, connections.source);
  AttachCodecs(connections.source, state.tables);
  for (const TableState& table : state.tables)
    state.checkpoint.version = std::max(state.checkpoint.version, table.load_progress.version);
  diagnostics_ =
      connections.log.Check(state.checkpoint.position, GetPositionsAhead(state, connections.log));
  source_warnings_ = connections.log.GetWarnings();
}

// Returns nullopt if the pipeline is being reinitialized and its change log is no longer readable.
std::optional<std::vector<TableRename>> PreflightCheck::ListRenames() {
  if (!renames_from_ || !is_log_usable() || !UsesExclusions(selection_))
    return std::vector<TableRename>();
  try {
    return connections_.log.ListRenames(*renames_from_);
  } catch (const Error& error) {
    if (!reinitializes_ || error.kind() != ErrorKind::kFatal) throw;
    return std::nullopt;
  }
}

// If a table with exclusions has disappeared, any new table may be that table renamed, so the user
// must decide.
Diagnostics PreflightCheck::CheckUntracedRenames(const PipelinePlan& pipeline_plan) const {
  const TableSelection& stored = state_.definition.selection;
  const auto missing = std::ranges::find_if(
      stored.aliases, [&](const auto& entry) { return !selection_.aliases.contains(entry.first); });
  Diagnostics diagnostics;
  for (const TableState& table : pipeline_plan.tables) {
    const TableName& name = table.schema->name;
    if (missing == stored.aliases.end() || FindTable(state_.tables, table.schema->id) != nullptr ||
        HasColumnOption(selection_, name))
      continue;
    diagnostics.push_back(
        {.message =
             fmt::format("the table is new, and the change log no longer shows whether it was "
                         "{}, to which an exclusion applies",
                         missing->second.back().ToString()),
         .location = {.table = name.ToString()},
         .hint = fmt::format("give --exclude or --exclude-columns for it; --exclude-columns {} "
                             "copies all of it",
                             QuoteForShell(name.ToString() + "=")),
         .code = ErrorCode::kExclusionConflict});
  }
  return diagnostics;
}

PipelinePlan PreflightCheck::Run(const TableErrors& table_errors, const ActiveLoads& active_loads) {
  const auto catalog =
      std::make_shared<std::vector<SourceTable>>(connections_.source.Describe(subscription_));
  std::erase_if(*catalog, [&](const SourceTable& table) {
    return visible_ids_ && !visible_ids_->contains(table.schema.id);
  });
  const std::optional<std::vector<TableRename>> renames = ListRenames();
  Diagnostics diagnostics = diagnostics_;
  selection_.aliases = state_.definition.selection.aliases;
  Append(diagnostics, UpdateAliases(selection_, *catalog, state_.tables,
                                    renames.value_or(std::vector<TableRename>())));
  const TableSelector selector(selection_, *catalog, connections_.source.info(),
                               connections_.target.info());
  Append(diagnostics, selector.Validate(state_.definition.selection, log_));
  PipelinePlan pipeline_plan =
      Reconcile(state_, selection_, options_, *catalog, connections_, table_errors, active_loads);
  pipeline_plan.catalog = catalog;
  if (!renames) Append(diagnostics, CheckUntracedRenames(pipeline_plan));
  pipeline_plan.warnings.append_range(selector.DescribeInheritedExclusions());
  pipeline_plan.warnings.append_range(source_warnings_);
  Append(diagnostics, pipeline_plan.diagnostics);
  if (diagnostics.empty() && pipeline_plan.tables.empty() && !state_.checkpoint.position) {
    diagnostics.push_back(
        {.message = "there is no table to sync in " + connections_.source.info().display_name,
         .hint = "check the database's name, --table and --exclude",
         .code = ErrorCode::kNoMatch});
  }
  pipeline_plan.diagnostics = std::move(diagnostics);
  return pipeline_plan;
}

void PreflightCheck::IgnoreTablesCreatedAfter(const PipelinePlan& pipeline_plan) {
  visible_ids_.emplace();
  for (const SourceTable& table : *pipeline_plan.catalog) {
    visible_ids_->insert(table.schema.id);
    for (const Partition& partition : table.partitions) visible_ids_->insert(partition.id);
  }
}

void CheckSourceBeforeLocking(Target& target, const SourceInfo& source,
                              const SyncOptions& options) {
  if (!target.info().append_only || std::ranges::contains(options.recopy, kEveryTable)) return;
  const std::optional<PipelineState> state = target.state().Read();
  if (state && state->checkpoint.position && state->definition.source_identity != source.identity)
    ThrowIfAnyError({DescribeSourceMismatch(*state, source)});
}

Diagnostic DescribeSourceMismatch(const PipelineState& state, const SourceInfo& source) {
  return {.message = fmt::format("pipeline '{}' replicates {}, and {} is a different source",
                                 state.name, state.definition.source, source.display_name),
          .hint =
              "correct the source; or give this pipeline its own --name; or reinitialize it from "
              "this source with sync --recopy '*'",
          .code = ErrorCode::kSourceMismatch};
}

}  // namespace tailrace
