#include "feed/exclusions.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"
#include "engine/reconcile/exclusions.h"
#include "engine/reconcile/table_selector.h"
#include "model/schema/table_pattern.h"

namespace tailrace::feed {
namespace {

using formats::DdlChange;

std::span<const std::string> GetExcludedTables(const TableSelection& selection) {
  return selection.exclude ? std::span(*selection.exclude) : std::span<const std::string>();
}

// Returns the table patterns of both options.
std::vector<std::string> ListExclusionPatterns(const TableSelection& selection) {
  std::vector<std::string> patterns = selection.exclude.value_or(std::vector<std::string>());
  for (const auto& [pattern, columns] : selection.exclude_columns) {
    if (!pattern.empty() && !columns.empty()) patterns.push_back(pattern);
  }
  return patterns;
}

bool IsNamedByTableOption(const TableName& table, const TableSelection& selection) {
  return selection.tables &&
         std::ranges::any_of(*selection.tables, [&](const TablePattern& pattern) {
           return !IsGlob(pattern.from) && Matches(pattern.from, table);
         });
}

bool AddUnique(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::contains(names, name)) return false;
  names.push_back(name);
  return true;
}

// Extends the exclusions in `selection` to the new name. Returns true if `selection` changed.
bool ApplyRename(const DdlChange& rename, TableSelection& selection) {
  if (rename.action == DdlChange::Action::kRenameColumn) {
    // DDL may spell the old name in any case.
    ColumnFilter filter = GetColumnFilter(selection, {.name = rename.table});
    for (auto* names : {&filter.included, &filter.excluded}) {
      for (std::string& name : *names) name = Lowercase(name);
    }
    return filter.Excludes(Lowercase(rename.column)) &&
           IsColumnSelected(rename.table, rename.new_column, selection) &&
           AddUnique(selection.exclude_columns[rename.table.ToString()], rename.new_column);
  }
  if (rename.action != DdlChange::Action::kRenameTable) return false;
  const std::string new_name = rename.new_table.ToString();
  bool changed = IsExcludedName(selection, rename.table) &&
                 !IsNamedByTableOption(rename.new_table, selection) &&
                 AddUnique(*selection.exclude, new_name);
  for (const auto& [pattern, columns] :
       PerTable<std::vector<std::string>>(selection.exclude_columns)) {
    if (pattern.empty() || !Matches(pattern, rename.table)) continue;
    for (const std::string& column : columns)
      changed = AddUnique(selection.exclude_columns[new_name], column) || changed;
  }
  const auto* listed_columns = FindTableOption(selection.columns, rename.table);
  if (listed_columns != nullptr &&
      FindTableOption(selection.columns, rename.new_table) == nullptr) {
    selection.columns[new_name] = *listed_columns;
    changed = true;
  }
  return changed;
}

struct ExclusionChecker {
  std::span<InferredTable> inferred_tables;
  const TableSelection& selection;
  const TableSelection& earlier;
  const FeedState& state;

  void CheckTables(const std::string& pattern) const {
    if (HasMatched(pattern)) return;
    const bool is_new = !std::ranges::contains(GetExcludedTables(earlier), pattern);
    for (InferredTable& inferred : inferred_tables) {
      const TableName& name = inferred.schema.name;
      if ((!is_new && inferred.stored != nullptr) || !NearlyMatchesTable(pattern, name) ||
          IsNamedByTableOption(name, selection))
        continue;
      inferred.AddError(
          fmt::format(
              "--exclude {} matches no table of the events so far, but nearly matches this one",
              pattern),
          fmt::format("correct its spelling, which is case-sensitive; or, to copy this table, name "
                      "it with --table {}",
                      QuoteForShell(name.ToString())));
    }
  }

  // Returns whether a table that `pattern` matches has events, but none has the column.
  [[nodiscard]] bool CheckColumn(const std::string& pattern, const std::string& column) const {
    const auto applies = [&](const InferredTable& inferred) {
      return pattern.empty() || Matches(pattern, inferred.schema.name);
    };
    const bool is_found = std::ranges::any_of(inferred_tables, [&](const InferredTable& inferred) {
      return applies(inferred) && inferred.schema.excluded_column_ids.contains(column);
    });
    const auto earlier_columns = earlier.exclude_columns.find(pattern);
    const bool is_new = earlier_columns == earlier.exclude_columns.end() ||
                        !std::ranges::contains(earlier_columns->second, column);
    const bool may_mean_other_table = !pattern.empty() && !HasMatched(pattern);
    bool has_events = false;
    for (InferredTable& inferred : inferred_tables) {
      const TableName& table = inferred.schema.name;
      if (!applies(inferred) && !(may_mean_other_table && NearlyMatchesTable(pattern, table)))
        continue;
      has_events = has_events || (applies(inferred) && inferred.observed != nullptr);
      const std::vector<std::string> chosen = GetTableOptionOr(selection.columns, table, {});
      for (const Column& copied : inferred.schema.columns) {
        const bool is_stored =
            inferred.stored != nullptr && inferred.stored->schema->HasColumn(copied.name);
        const bool is_meant = Lowercase(copied.name) == Lowercase(column) ||
                              (!is_found && NearlyMatches(column, copied.name));
        if (!is_meant || (is_stored && !is_new) || std::ranges::contains(chosen, copied.name))
          continue;
        inferred.AddError(
            fmt::format("--exclude-columns names {}{}, and its column {} would be copied",
                        pattern.empty() ? "" : pattern + "=", column, copied.name),
            "correct its spelling, which is case-sensitive; or, to copy this column, name "
            "it with --columns");
      }
    }
    return has_events && !is_found;
  }

  [[nodiscard]] bool HasMatched(const std::string& pattern) const {
    return state.contains(kMatchedPrefix + pattern) ||
           std::ranges::any_of(inferred_tables, [&](const InferredTable& inferred) {
             return Matches(pattern, inferred.schema.name);
           });
  }
};

}  // namespace

bool IsTableSelected(const TableName& table, const TableSelection& selection) {
  const SourceInfo source;
  const TargetInfo target{};
  return !Lowercase(table.table).starts_with("_tailrace") &&
         TableSelector(selection, {}, source, target).IsSelected(table) &&
         !IsExcludedShadowTable(table, selection);
}

std::vector<TableName> ListShadowedTables(const TableName& table) {
  constexpr size_t kMaxNameLength = 256;
  const std::string_view name = table.table;
  std::vector<TableName> originals;
  if (name.size() > kMaxNameLength) return originals;
  for (size_t start = name.find('_'); start++ != std::string_view::npos;
       start = name.find('_', start)) {
    for (size_t end = name.size(); end > start; --end) {
      const std::string_view original = name.substr(start, end - start);
      if ((end == name.size() || name[end] == '_') && IsShadowTableName(name, original))
        originals.push_back({table.schema, std::string(original)});
    }
  }
  return originals;
}

bool IsExcludedShadowTable(const TableName& table, const TableSelection& selection) {
  if (!UsesExclusions(selection) || IsNamedByTableOption(table, selection)) return false;
  const TableSchema shadow{.name = table};
  return std::ranges::any_of(ListShadowedTables(table), [&](const TableName& name) {
    const TableSchema original{.name = name};
    return IsExcludedName(selection, name) ||
           !std::ranges::includes(GetExcludedColumns(selection, shadow),
                                  GetExcludedColumns(selection, original)) ||
           GetListedColumns(selection, shadow) != GetListedColumns(selection, original);
  });
}

bool IsColumnSelected(const TableName& table, const std::string& column,
                      const TableSelection& selection) {
  return !GetColumnFilter(selection, {.name = table}).Excludes(column);
}

bool SelectsEverything(const TableSelection& selection) {
  return !selection.tables && !selection.exclude && selection.columns.empty() &&
         selection.exclude_columns.empty();
}

bool MaySelectMoreTables(const TableSelection& earlier, const TableSelection& selection) {
  const auto is_removed = [&](const std::string& pattern) {
    return !std::ranges::contains(GetExcludedTables(selection), pattern);
  };
  if (std::ranges::any_of(GetExcludedTables(earlier), is_removed)) return true;
  const auto earlier_tables = earlier.tables.value_or(std::vector<TablePattern>());
  const auto tables = selection.tables.value_or(std::vector<TablePattern>());
  const auto is_added = [&](const TablePattern& pattern) {
    return !std::ranges::contains(earlier_tables, pattern.from, &TablePattern::from);
  };
  // Without an earlier --table, one can add only a table that has inherited an exclusion.
  if (earlier_tables.empty())
    return UsesExclusions(earlier) && std::ranges::any_of(tables, is_added);
  return tables.empty() || std::ranges::any_of(tables, is_added);
}

void RecordRename(const DdlChange& change, const TableSelection& selection, FeedState& state) {
  const bool renames_column = change.action == DdlChange::Action::kRenameColumn;
  if (!renames_column && change.action != DdlChange::Action::kRenameTable) return;
  if (TableSelection renamed = ApplyRenames(selection, state); !ApplyRename(change, renamed))
    return;
  state[kRenamePrefix + DumpJson({change.table.schema, change.table.table,
                                  renames_column ? change.column : change.new_table.schema,
                                  renames_column ? change.new_column : change.new_table.table})] =
      renames_column ? "column" : "table";
}

void RecordMatches(const TableName& table, const TableSelection& selection, FeedState& state) {
  for (const std::string& pattern : ListExclusionPatterns(selection)) {
    if (Matches(pattern, table)) state[kMatchedPrefix + pattern] = "";
  }
}

void RecordExclusions(const EventBatch& event_batch, const TableSelection& selection,
                      FeedState& state) {
  for (const ObservedSchema& table : event_batch.tables)
    RecordMatches(table.name, selection, state);
  for (const SchemaChangeRecord& record : event_batch.schema_changes)
    RecordRename(record.change, selection, state);
}

TableSelection ApplyRenames(TableSelection selection, const FeedState& state) {
  std::vector<DdlChange> renames;
  for (const auto& [key, kind] : FindEntries(state, kRenamePrefix)) {
    const auto names = Json::parse(key).get<std::array<std::string, 4>>();
    renames.push_back({.action = kind == "column" ? DdlChange::Action::kRenameColumn
                                                  : DdlChange::Action::kRenameTable,
                       .table = {names[0], names[1]},
                       .new_table = {names[2], names[3]},
                       .column = names[2],
                       .new_column = names[3]});
  }
  // The entries are not in the order of the renames.
  for (bool changed = true; std::exchange(changed, false);) {
    for (const DdlChange& rename : renames) changed = ApplyRename(rename, selection) || changed;
  }
  return selection;
}

std::vector<std::string> CheckExclusions(std::span<InferredTable> inferred_tables,
                                         const TableSelection& selection,
                                         const TableSelection& earlier, const FeedState& state) {
  const ExclusionChecker checker{inferred_tables, selection, earlier, state};
  for (const std::string& pattern : GetExcludedTables(selection)) checker.CheckTables(pattern);
  std::vector<std::string> warnings;
  for (const auto& [pattern, columns] : selection.exclude_columns) {
    for (const std::string& column : columns) {
      if (checker.CheckColumn(pattern, column))
        warnings.push_back(
            fmt::format("--exclude-columns: these events have no column {}", column));
    }
  }
  return warnings;
}

void WarnOfUnmatchedExclusions(const PipelineState& state, Logger& log) {
  for (const std::string& pattern : ListExclusionPatterns(state.definition.selection)) {
    if (!state.checkpoint.feed_state.contains(kMatchedPrefix + pattern))
      log.Warn(fmt::format("the exclusion {} matches no table of the events so far", pattern));
  }
}

}  // namespace tailrace::feed
