#include "copy/selected_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/preflight.h"
#include "engine/reconcile/table_selector.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

template <typename T>
void CheckPatterns(const char* option, const PerTable<T>& values, SelectedScans& scans) {
  for (const auto& entry : values) {
    const auto matches = [&](const SelectedScan& selected) {
      return Matches(entry.first, selected.name());
    };
    if (entry.first.empty() || std::ranges::any_of(scans.tables, matches)) continue;
    scans.diagnostics.push_back(
        {.message =
             fmt::format("{}: '{}' matches none of the selected tables", option, entry.first),
         .hint = "check the spelling and case of the table name before the =",
         .code = ErrorCode::kNoMatch});
  }
}

// Calls UpdateAliases() with the renames that `pipeline` has not seen yet.
Diagnostics TraceAliases(TableSelection& selection, std::span<const SourceTable> catalog,
                         const PipelineState& pipeline, Source& source) {
  const Subscription subscription = MakeSubscription(pipeline, {});
  std::vector<TableRename> renames;
  std::optional<std::string> log_error;
  try {
    if (const auto log = source.OpenLog(subscription))
      renames = log->ListRenames(pipeline.checkpoint.position.value());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFatal) throw;
    log_error = error.diagnostics()[0].message;
  }
  Diagnostics diagnostics = UpdateAliases(selection, catalog, pipeline.tables, renames);
  for (const auto& [id, names] : pipeline.definition.selection.aliases) {
    if (!log_error || selection.aliases.contains(id)) continue;
    diagnostics.push_back(
        {.message =
             "an exclusion applies to it, but it is gone, and the log cannot show whether it "
             "was renamed: " +
             *log_error,
         .location = {.table = names.back().ToString()},
         .hint = "run `tailrace sync --once` first",
         .code = ErrorCode::kExclusionConflict});
  }
  return diagnostics;
}

}  // namespace

SelectedScans SelectScans(Source& source, const TargetInfo& target, const TransferOptions& options,
                          const std::optional<PipelineState>& pipeline, Logger& log) {
  const TableSelection stored = pipeline ? pipeline->definition.selection : TableSelection();
  TableSelection selection = MergeSelection(stored, options.selection);
  IncludeSchemas(selection, source);
  const std::vector<SourceTable> catalog = source.List();
  const bool has_history = pipeline && pipeline->checkpoint.position && UsesExclusions(stored);
  const Diagnostics diagnostics = has_history ? TraceAliases(selection, catalog, *pipeline, source)
                                              : UpdateAliases(selection, catalog);
  const TableSelector selector(selection, catalog, source.info(), target);
  SelectedScans scans{.diagnostics = selector.Validate(stored, log)};
  Append(scans.diagnostics, diagnostics);
  for (const std::string& warning : selector.DescribeInheritedExclusions()) log.Warn(warning);
  for (SelectedTable& candidate : selector.SelectTables()) {
    const TableName& name = candidate.schema->name;
    const auto listed = std::ranges::find(
        catalog, name, [](const SourceTable& table) { return table.schema.name; });
    SelectedScan& selected = scans.tables.emplace_back(SelectedScan{
        .scan = {candidate.schema, GetTableOptionOr<std::string>(options.where, name, "")},
        .target = candidate.target,
        .foreign_keys = listed->foreign_keys,
        .diagnostics = std::move(candidate.diagnostics)});
    if (candidate.schema->columns.empty()) {
      selected.diagnostics.push_back(
          {.message = "the table has no column to read",
           .hint = "check --columns, or exclude the table with --exclude"});
    } else {
      Append(selected.diagnostics, source.Check(selected.scan));
    }
  }
  std::ranges::stable_sort(scans.tables, {}, [&](const SelectedScan& selected) {
    return std::pair(selector.GetPatternIndex(selected.name()), selected.name());
  });
  for (const SourceTable& table : catalog) {
    const TableName& name = table.schema.name;
    if (!selector.IsSelectedByName(name) ||
        std::ranges::contains(scans.tables, name, &SelectedScan::name))
      continue;
    scans.diagnostics.push_back(
        {.message = "the table is both read and written by this command, in the same database",
         .location = {.table = name.ToString()},
         .hint = "copy the tables in separate commands"});
  }
  CheckPatterns("--where", options.where, scans);
  CheckPatterns("--mode", options.mode, scans);
  CheckPatterns("--send", options.send, scans);
  if (scans.diagnostics.empty() && scans.tables.empty()) {
    scans.diagnostics.push_back(
        {.message = "there is no table to read in " + source.info().display_name,
         .hint = "check the database's name, --table and --exclude",
         .code = ErrorCode::kNoMatch});
  }
  return scans;
}

void RefineColumnTypes(Source& source, SelectedScan& selected, const std::string& condition) {
  if (!selected.diagnostics.empty()) return;
  auto refined = std::make_shared<TableSchema>(selected.schema());
  try {
    source.InferColumnTypes(*refined, condition);
  } catch (const Error& error) {
    throw error.WithLocation({.table = selected.name().ToString()});
  }
  selected.scan.table = std::move(refined);
}

void AdoptTargetKey(const std::vector<std::string>& names, const TargetInfo& target,
                    TableSchema& schema) {
  if (!schema.key.empty() || names.empty()) return;
  std::vector<size_t> key;
  for (const std::string& name : names) {
    const auto column = target.FindColumn(schema.columns, name);
    if (column == schema.columns.end()) return;
    key.push_back(column - schema.columns.begin());
  }
  schema.key = key;
  schema.unenforced_key_reason = "the target's primary key, as the source has no key";
}

}  // namespace tailrace
