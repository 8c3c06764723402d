#include "engine/reconcile/exclusions.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "common/edit_distance.h"
#include "common/strings.h"
#include "engine/reconcile/table_selector.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

using Aliases = std::vector<TableName>;

// pg_repack names its copy and its change log after the table's OID, in this schema.
constexpr std::string_view kRepackSchema = "repack";

Aliases GetAliases(const TableSelection& selection, const std::string& id) {
  const auto found = selection.aliases.find(id);
  return found != selection.aliases.end() ? found->second : Aliases();
}

// The current name comes first.
Aliases GetAllNames(const TableSelection& selection, const TableSchema& table) {
  Aliases names = GetAliases(selection, table.id);
  names.insert(names.begin(), table.name);
  return names;
}

void AddAliases(TableSelection& selection, const std::string& id, const Aliases& names) {
  Aliases& aliases = selection.aliases[id];
  for (const TableName& name : names) {
    if (!std::ranges::contains(aliases, name)) aliases.push_back(name);
  }
}

bool HasEntryFor(const PerTable<std::vector<std::string>>& lists, const TableName& name) {
  return std::ranges::any_of(
      lists, [&](const auto& entry) { return !entry.first.empty() && Matches(entry.first, name); });
}

bool HasExclusions(const TableSelection& selection, const TableSchema& table) {
  const auto is_excluded = [&](const TableName& name) { return IsExcludedName(selection, name); };
  const auto has_column = [&](const std::string& name) {
    return table.HasColumn(name) || table.excluded_column_ids.contains(name) ||
           std::ranges::contains(table.computed, name, &Column::name);
  };
  return std::ranges::any_of(GetAllNames(selection, table), is_excluded) ||
         std::ranges::any_of(GetExcludedColumns(selection, table), has_column) ||
         !GetListedColumns(selection, table).empty();
}

// Whether `alias` is a working name for new rows of `name`, as orders_tmp is under --exclude
// '*_tmp'.
bool IsStagingName(const TableSelection& selection, const TableName& alias, const TableName& name) {
  const auto is_literal_match = [&](const std::string& pattern) {
    return !IsGlob(pattern) && Matches(pattern, alias);
  };
  return IsShadowTableName(alias.table, name.table) ||
         (alias.table.contains(name.table) &&
          std::ranges::none_of(*selection.exclude, is_literal_match));
}

// `table` has the name of a replicated table. `earlier_aliases` are those that the pipeline knew.
// Removes its staging names, and returns an excluded name that remains and is new.
std::optional<TableName> FindExcludedOrigin(TableSelection& selection, const TableSchema& table,
                                            const Aliases& earlier_aliases) {
  const auto found = selection.aliases.find(table.id);
  if (found == selection.aliases.end() || IsExcludedName(selection, table.name))
    return std::nullopt;
  std::erase_if(found->second, [&](const TableName& alias) {
    return IsExcludedName(selection, alias) && IsStagingName(selection, alias, table.name);
  });
  const auto origin = std::ranges::find_if(found->second, [&](const TableName& alias) {
    return IsExcludedName(selection, alias) && !IsShadowTableName(table.name.table, alias.table) &&
           !std::ranges::contains(earlier_aliases, alias);
  });
  return origin != found->second.end() ? std::optional(*origin) : std::nullopt;
}

void ApplyRenames(TableSelection& selection, std::span<const SourceTable> catalog,
                  std::span<const TableState> stored, std::span<const TableRename> renames) {
  const TableSelection earlier = selection;
  for (const TableRename& rename : renames) {
    // An inferred rename of a replicated table happened before the user selected it.
    if (rename.old_id.empty() && FindTable(stored, rename.new_id) != nullptr) continue;
    const TableSchema table{.id = rename.old_id, .name = rename.old_name};
    if (GetAliases(selection, table.id).empty() && !HasExclusions(selection, table)) continue;
    AddAliases(selection, rename.new_id, GetAllNames(selection, table));
    AddAliases(selection, rename.new_id, {rename.new_name});
    // The old id keeps the aliases that were stored, since a rename may be seen twice; and all of
    // them if the catalog may be older than the rename.
    if (FindSourceTable(catalog, rename.new_id) != nullptr)
      selection.aliases[table.id] = GetAliases(earlier, table.id);
  }
}

// Keeps the aliases of a table that was moved to a schema which the catalog does not list.
void RemoveDroppedTables(TableSelection& selection, std::span<const SourceTable> catalog) {
  std::set<std::string> ids;
  std::set<std::string> schemas;
  for (const SourceTable& table : catalog) {
    ids.insert(table.schema.id);
    schemas.insert(table.schema.name.schema);
    for (const Partition& partition : table.partitions) ids.insert(partition.id);
  }
  std::erase_if(selection.aliases, [&](const auto& entry) {
    const auto& [id, names] = entry;
    return names.empty() ||
           (!ids.contains(id) && (names.size() == 1 || schemas.contains(names.back().schema)));
  });
}

void AddCatalogAliases(TableSelection& selection, std::span<const SourceTable> catalog) {
  std::vector<const TableSchema*> bases;
  for (const SourceTable& table : catalog) {
    if (!HasExclusions(selection, table.schema)) continue;
    bases.push_back(&table.schema);
    const Aliases names = GetAllNames(selection, table.schema);
    AddAliases(selection, table.schema.id, names);
    for (const Partition& partition : table.partitions) AddAliases(selection, partition.id, names);
  }
  for (const SourceTable& table : catalog) {
    const TableName& name = table.schema.name;
    for (const TableSchema* base : bases) {
      const bool is_shadow =
          name.schema == kRepackSchema
              ? name.table.ends_with("_" + base->id)
              : name.schema == base->name.schema && IsShadowTableName(name.table, base->name.table);
      if (!is_shadow) continue;
      AddAliases(selection, table.schema.id, GetAllNames(selection, *base));
      AddAliases(selection, table.schema.id, {name});
    }
  }
}

}  // namespace

bool IsShadowTableName(std::string_view name, std::string_view base_name) {
  // Those of LHM, pg-osc, Facebook's OSC and openark, which put the base name last or before an id.
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"lhmn_", "lhma_", "pgosc_", "__osc_", "__oak_"});
  const size_t start = name.find(base_name, 1);
  if (start == std::string_view::npos) return false;
  if (std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }))
    return fmt::format("{}_", name).contains(fmt::format("_{}_", base_name));
  // gh-ost, pt-online-schema-change and Spirit: _NAME_gho, _NAME_20270101120000_del and so on.
  constexpr auto kSuffixes =
      std::to_array<std::string_view>({"gho", "ghc", "ghk", "del", "new", "old", "chkpnt"});
  const std::string_view rest = name.substr(start + base_name.size());
  const size_t first = rest.find_first_not_of("_0123456789");
  return name.find_first_not_of('_') >= start && rest.starts_with('_') &&
         first != std::string_view::npos &&
         std::ranges::contains(kSuffixes, rest.substr(first, rest.find('_', first) - first));
}

bool NearlyMatches(std::string_view pattern, std::string_view text) {
  const size_t star_count = std::ranges::count(pattern, '*');
  const size_t length = pattern.size() - star_count;
  // A short glob is one edit away from too many names.
  size_t max_edits = length >= 3 ? 1 : 0;
  if (star_count > 0 && length < 5) max_edits = 0;
  if (star_count == 0 && length >= 6) max_edits = 2;
  return CountEdits(Lowercase(pattern), Lowercase(text)) <= max_edits;
}

bool NearlyMatchesTable(const std::string& pattern, const TableName& name) {
  std::string unquoted = pattern;
  std::erase_if(unquoted, [](char character) { return absl::StrContains("\"'` ", character); });
  const std::vector<std::string> parts = absl::StrSplit(unquoted, ',');
  return std::ranges::any_of(parts, [&](const std::string& part) {
    const size_t dot = part.rfind('.');
    if (dot == std::string::npos)
      return NearlyMatches(part, name.table) || Lowercase(part) == Lowercase(name.schema);
    const std::string table_part = part.substr(dot + 1);
    return IsGlob(table_part) ? NearlyMatches(part, name.ToString())
                              : NearlyMatches(table_part, name.table);
  });
}

bool IsExcludedName(const TableSelection& selection, const TableName& name) {
  return selection.exclude && MatchesAny(*selection.exclude, name);
}

std::vector<std::string> GetExcludedColumns(const TableSelection& selection,
                                            const TableSchema& table) {
  const Aliases names = GetAllNames(selection, table);
  std::set<std::string> columns;
  for (const auto& entry : selection.exclude_columns) {
    const auto matches = [&](const TableName& name) { return Matches(entry.first, name); };
    if (entry.first.empty() || std::ranges::any_of(names, matches))
      columns.insert(entry.second.begin(), entry.second.end());
  }
  return {columns.begin(), columns.end()};
}

std::vector<std::string> GetListedColumns(const TableSelection& selection,
                                          const TableSchema& table) {
  for (const TableName& name : GetAllNames(selection, table)) {
    if (HasEntryFor(selection.columns, name)) return GetTableOptionOr(selection.columns, name, {});
  }
  return GetTableOptionOr(selection.columns, table.name, {});
}

ColumnFilter GetColumnFilter(const TableSelection& selection, const TableSchema& table) {
  return {GetListedColumns(selection, table), GetExcludedColumns(selection, table)};
}

bool HasColumnOption(const TableSelection& selection, const TableName& name) {
  return HasEntryFor(selection.columns, name) || HasEntryFor(selection.exclude_columns, name);
}

std::optional<TableName> FindExcludingAlias(const TableSelection& selection,
                                            const TableSchema& table) {
  for (const TableName& alias : GetAliases(selection, table.id)) {
    if (IsExcludedName(selection, alias) || IsShadowTableName(table.name.table, alias.table) ||
        (table.name.schema == kRepackSchema && alias.schema != kRepackSchema))
      return alias;
  }
  return std::nullopt;
}

Diagnostics CheckPartitionOrigins(const TableSelection& selection, const SourceTable& table,
                                  const TableSchema& projected) {
  Diagnostics diagnostics;
  const Aliases own_names = GetAllNames(selection, table.schema);
  for (const Partition& partition : table.partitions) {
    if (!selection.aliases.contains(partition.id)) continue;
    const auto is_excluded_origin = [&](const TableName& alias) {
      return IsExcludedName(selection, alias) && !std::ranges::contains(own_names, alias) &&
             !IsStagingName(selection, alias, table.schema.name);
    };
    const Aliases& aliases = selection.aliases.at(partition.id);
    const ColumnFilter filter =
        GetColumnFilter(selection, {.id = partition.id, .name = aliases[0]});
    const auto is_excluded_column = [&](const std::string& name) { return filter.Excludes(name); };
    if (std::ranges::none_of(aliases, is_excluded_origin) &&
        std::ranges::none_of(projected.columns, is_excluded_column, &Column::name))
      continue;
    diagnostics.push_back(
        {.message = fmt::format("partition {} was a table with excluded rows or columns",
                                partition.name.ToString()),
         .hint = "detach that partition; or give the exclusions again, for both tables or for "
                 "neither",
         .code = ErrorCode::kExclusionConflict});
  }
  return diagnostics;
}

Diagnostics CheckFoldedColumns(const TableSelection& selection,
                               std::span<const SourceTable> catalog, const SourceTable& parent,
                               const TableSchema& projected) {
  Diagnostics diagnostics;
  if (parent.folded_child_ids.empty() || !UsesExclusions(selection)) return diagnostics;
  const std::set<std::string> ids(parent.folded_child_ids.begin(), parent.folded_child_ids.end());
  for (const SourceTable& child : catalog) {
    if (!ids.contains(child.schema.id)) continue;
    ColumnFilter filter{.excluded = GetExcludedColumns(selection, child.schema)};
    if (HasColumnOption(selection, child.schema.name))
      filter.included = GetListedColumns(selection, child.schema);
    for (const Column& column : projected.columns) {
      if (!filter.Excludes(column.name)) continue;
      diagnostics.push_back(
          {.message = fmt::format("the selection includes the rows of the table's child {}, whose "
                                  "column {} is excluded",
                                  child.schema.name.ToString(), column.name),
           .hint = "exclude the column for the parent too, or name the child with --table or "
                   "--exclude",
           .code = ErrorCode::kExclusionConflict});
    }
  }
  return diagnostics;
}

Diagnostics CheckGeneratedColumnInputs(const TableSchema& table, const TableSchema& projected) {
  Diagnostics problems;
  if (!projected.filter.included.empty()) return problems;
  for (const Column& column : projected.columns) {
    for (const int id : column.computed_from) {
      const auto input = std::ranges::find(table.columns, id, &Column::id);
      if (input == table.columns.end() || projected.HasColumn(input->name)) continue;
      const std::string option = fmt::format("{}={},{}", table.name.ToString(),
                                             Join(projected.filter.excluded, ","), column.name);
      problems.push_back(
          {.message = fmt::format("its generated column {} may reveal the excluded column {}",
                                  column.name, input->name),
           .hint = fmt::format("exclude it too, with --exclude-columns {}; or, to copy it, name it "
                               "and the other columns to copy with --columns",
                               QuoteForShell(option)),
           .code = ErrorCode::kExclusionConflict});
      break;
    }
  }
  return problems;
}

bool UsesExclusions(const TableSelection& selection) {
  return (selection.exclude && !selection.exclude->empty()) || !selection.columns.empty() ||
         !selection.exclude_columns.empty();
}

Diagnostics UpdateAliases(TableSelection& selection, std::span<const SourceTable> catalog,
                          std::span<const TableState> stored,
                          std::span<const TableRename> renames) {
  if (!UsesExclusions(selection)) {
    selection.aliases.clear();
    return {};
  }
  const TableSelection earlier = selection;
  std::map<TableName, std::string> stored_ids;
  for (const TableState& table : stored) {
    stored_ids[table.schema->name] = table.schema->id;
    if (!table.dropped && HasExclusions(selection, *table.schema))
      AddAliases(selection, table.schema->id, {table.schema->name});
  }
  ApplyRenames(selection, catalog, stored, renames);
  Diagnostics diagnostics;
  for (const SourceTable& table : catalog) {
    const auto id = stored_ids.find(table.schema.name);
    if (id == stored_ids.end()) continue;
    const Aliases known =
        id->second == table.schema.id ? GetAliases(earlier, id->second) : Aliases();
    if (const auto origin = FindExcludedOrigin(selection, table.schema, known)) {
      diagnostics.push_back(
          {.message = fmt::format("the excluded table {} has taken its name", origin->ToString()),
           .location = {.table = table.schema.name.ToString()},
           .hint = "rename that table back; or give --exclude again, for both names or for neither",
           .code = ErrorCode::kExclusionConflict});
    }
  }
  AddCatalogAliases(selection, catalog);
  RemoveDroppedTables(selection, catalog);
  return diagnostics;
}

}  // namespace tailrace
