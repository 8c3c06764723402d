#include "engine/reconcile/table_selector.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "common/map_to_vector.h"
#include "engine/reconcile/exclusions.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

template <typename T>
std::span<const T> ToSpanOrEmpty(const std::optional<std::vector<T>>& list) {
  return list ? std::span<const T>(*list) : std::span<const T>();
}

void AdaptColumns(TableSchema& table, const TargetInfo& target) {
  for (size_t index = 0; index < table.columns.size(); ++index) {
    Column& column = table.columns[index];
    if (table.replication_options.raw_text && column.raw_codec != nullptr) {
      column.codec = column.raw_codec;
      column.encoding.clear();
    }
    // A key cannot be NULL, so a zero date in a key is a row error.
    if (column.type.modifier == kLenient && !target.has_zero_dates &&
        !std::ranges::contains(table.key, index) &&
        !std::ranges::contains(table.primary_key, index))
      column.zero_is_null = column.nullable = true;
  }
}

TableSchema Project(const TableSchema& table, const TableSelection& selection) {
  const ColumnFilter filter = GetColumnFilter(selection, table);
  std::vector<size_t> kept;
  for (size_t index = 0; index < table.columns.size(); ++index) {
    if (!filter.Excludes(table.columns[index].name)) kept.push_back(index);
  }
  TableSchema projected = ProjectColumns(table, kept);
  projected.filter = filter;
  for (const Column& column : table.columns) {
    if (std::ranges::contains(filter.excluded, column.name))
      projected.excluded_column_ids[column.name] = column.id;
  }
  return projected;
}

Diagnostics ApplyTableOptions(TableSchema& table, const TableSelection& selection,
                              Charset charset) {
  const auto is_set = [&](const PerTable<bool>& option) {
    return GetTableOptionOr(option, table.name, false);
  };
  ReplicationOptions& options = table.replication_options;
  options.soft_deletes = is_set(selection.soft_deletes);
  options.loaded_at = is_set(selection.loaded_at);
  options.raw_text = is_set(selection.raw_text);
  options.json_lines = is_set(selection.json_lines);
  if (charset == Charset::kAnyBytes || (charset == Charset::kOther && options.raw_text))
    options.allows_invalid_utf8 = true;
  const auto* names = FindTableOption(selection.keys, table.name);
  if (names == nullptr || names->empty()) return {};
  Diagnostics diagnostics;
  std::vector<size_t> key;
  for (const std::string& name : *names) {
    const size_t index = table.GetColumnIndex(name);
    if (index == table.columns.size()) {
      diagnostics.push_back(
          {.message =
               fmt::format("--key names {}, which is not among the columns that are copied", name),
           .hint = "check its spelling and case; --key TABLE=A,B is for one table",
           .code = ErrorCode::kNoMatch});
    } else if (!std::ranges::contains(key, index)) {
      key.push_back(index);
    }
  }
  if (diagnostics.empty() && !std::ranges::is_permutation(key, table.key)) {
    table.key = key;
    table.unenforced_key_reason = "declared with --key";
  }
  return diagnostics;
}

std::vector<TableChoice> ChooseTables(const TableSelection& selection, const SourceInfo& source,
                                      std::span<const SourceTable> catalog) {
  const TargetInfo any_target{};
  std::set<std::string> selected_ids;
  for (const SelectedTable& selected :
       TableSelector(selection, catalog, source, any_target).SelectTables())
    selected_ids.insert(selected.schema->id);
  return MapToVector(catalog, [&](const SourceTable& table) {
    if (selected_ids.contains(table.schema.id)) return TableChoice::kSelected;
    const bool is_excluded =
        IsExcludedName(selection, table.schema.name) || FindExcludingAlias(selection, table.schema);
    return is_excluded ? TableChoice::kExcluded : TableChoice::kUnselected;
  });
}

}  // namespace

const SourceTable* FindSourceTable(std::span<const SourceTable> catalog, const std::string& id) {
  const auto found = std::ranges::find_if(
      catalog, [&](const SourceTable& table) { return table.schema.id == id; });
  return found != catalog.end() ? &*found : nullptr;
}

const TableState* FindTableByName(std::span<const TableState> tables, const TableName& name) {
  const auto found = std::ranges::find_if(
      tables, [&](const TableState& table) { return table.schema->name == name; });
  return found != tables.end() ? &*found : nullptr;
}

void IncludeSchemas(const TableSelection& selection, Source& source) {
  source.SetTableChooser(std::bind_front(ChooseTables, selection, source.info()));
  for (const TablePattern& pattern : ToSpanOrEmpty(selection.tables)) {
    if (const size_t dot = pattern.from.find('.'); dot != std::string::npos)
      source.IncludeSchemas(pattern.from.substr(0, dot));
  }
}

TableSelection MergeSelection(TableSelection stored, const TableSelection& given) {
  if (given.tables) stored.tables = given.tables;
  if (given.exclude) stored.exclude = given.exclude;
  if (given.publication) stored.publication = given.publication;
  const auto overlay = [&]<typename T>(PerTable<T> TableSelection::* option) {
    for (const auto& [name, value] : given.*option) (stored.*option)[name] = value;
  };
  overlay(&TableSelection::schemas);
  overlay(&TableSelection::columns);
  overlay(&TableSelection::exclude_columns);
  overlay(&TableSelection::keys);
  overlay(&TableSelection::soft_deletes);
  overlay(&TableSelection::loaded_at);
  overlay(&TableSelection::raw_text);
  overlay(&TableSelection::json_lines);
  return stored;
}

std::vector<SelectedTable> TableSelector::SelectTables() const {
  std::vector<SelectedTable> selected;
  std::set<TableName> target_names;
  for (const SourceTable& table : catalog_) {
    if (!IsSelected(table)) continue;
    TableSchema schema = Project(table.schema, selection_);
    Diagnostics diagnostics = ApplyTableOptions(schema, selection_, source_.charset);
    if (schema.has_hidden_columns && GetListedColumns(selection_, schema).empty()) {
      diagnostics.push_back(
          {.message = "this user may read only some of the table's columns",
           .hint =
               fmt::format("grant it SELECT on the whole table, or name the columns to copy with "
                           "--columns {}=A,B",
                           schema.name.table),
           .code = ErrorCode::kMissingPrivilege});
    }
    Append(diagnostics, CheckFoldedColumns(selection_, catalog_, table, schema));
    Append(diagnostics, CheckPartitionOrigins(selection_, table, schema));
    Append(diagnostics, CheckGeneratedColumnInputs(table.schema, schema));
    AdaptColumns(schema, target_);
    selected.push_back({std::make_shared<const TableSchema>(std::move(schema)),
                        GetTargetName(table.schema.name), std::move(diagnostics)});
    if (selected.back().target != table.schema.name) target_names.insert(selected.back().target);
  }
  // Within one database, target tables must not be selected as source tables.
  if (source_.instance == target_.instance) {
    std::erase_if(selected, [&](const SelectedTable& table) {
      return target_names.contains(table.schema->name);
    });
  }
  return selected;
}

std::vector<SelectedTable> TableSelector::SelectTablesToStream() const {
  std::vector<SelectedTable> selected = SelectTables();
  for (SelectedTable& table : selected) {
    if (!GetListedColumns(selection_, *table.schema).empty()) continue;
    table.schema = CopyAndModify(*table.schema, [&](TableSchema& schema) {
      schema.excluded = GetExcludedColumns(selection_, schema);
    });
  }
  return selected;
}

bool TableSelector::IsSelected(const SourceTable& table) const {
  return table.selected_by_default && !FindExcludingAlias(selection_, table.schema)
             ? IsSelected(table.schema.name)
             : IsSelectedByName(table.schema.name);
}

std::vector<std::string> TableSelector::DescribeInheritedExclusions() const {
  std::vector<std::string> warnings;
  for (const SourceTable& table : catalog_) {
    const TableName& name = table.schema.name;
    const auto alias = FindExcludingAlias(selection_, table.schema);
    if (!alias || !table.selected_by_default || !IsSelected(name) || IsSelectedByName(name))
      continue;
    warnings.push_back(
        fmt::format("{} is excluded, because it has rows of {}, to which an exclusion applies; "
                    "name it with --table to include it",
                    name.ToString(), alias->ToString()));
  }
  return warnings;
}

bool TableSelector::IsSelectedByName(const TableName& name) const {
  const auto selects_by_name = [&](const TablePattern& pattern) {
    return !IsGlob(pattern.from) && PatternSelects(pattern, name);
  };
  return IsSelected(name) && std::ranges::any_of(ToSpanOrEmpty(selection_.tables), selects_by_name);
}

bool TableSelector::IsSelected(const TableName& name) const {
  const size_t pattern_count = ToSpanOrEmpty(selection_.tables).size();
  return !IsExcludedName(selection_, name) &&
         (pattern_count == 0 || GetPatternIndex(name) < pattern_count);
}

size_t TableSelector::GetPatternIndex(const TableName& name) const {
  const auto selects = [&](const TablePattern& pattern) { return PatternSelects(pattern, name); };
  const auto patterns = ToSpanOrEmpty(selection_.tables);
  return std::ranges::find_if(patterns, selects) - patterns.begin();
}

bool TableSelector::PatternSelects(const TablePattern& pattern, const TableName& name) const {
  if (pattern.from != name.table || name.schema == source_.default_schema)
    return Matches(pattern.from, name);
  // A bare name means the table in the default schema, if there is one.
  const TableName preferred{source_.default_schema, name.table};
  return std::ranges::none_of(
      catalog_, [&](const SourceTable& table) { return table.schema.name == preferred; });
}

TableName TableSelector::GetTargetName(const TableName& name) const {
  TableName target = name;
  if (name.schema == source_.default_schema) target.schema = target_.default_schema;
  for (const std::string& from : {std::string(), name.schema}) {
    if (selection_.schemas.contains(from)) target.schema = selection_.schemas.at(from);
  }
  for (const TablePattern& pattern : ToSpanOrEmpty(selection_.tables)) {
    if (pattern.to.empty() || !PatternSelects(pattern, name)) continue;
    const size_t dot = pattern.to.find('.');
    if (dot != std::string::npos) target.schema = pattern.to.substr(0, dot);
    target.table = dot != std::string::npos ? pattern.to.substr(dot + 1) : pattern.to;
    break;
  }
  if (target_.has_schemas || target.schema == target_.default_schema) return target;
  return {target_.default_schema, target.ToString()};
}

Diagnostics TableSelector::Validate(const TableSelection& earlier, Logger& log) const {
  Diagnostics diagnostics;
  const auto add_no_match = [&](std::string message, std::string hint) {
    diagnostics.push_back(
        {.message = std::move(message), .hint = std::move(hint), .code = ErrorCode::kNoMatch});
  };
  const auto matches_table = [&](const std::string& pattern) {
    return std::ranges::any_of(
        catalog_, [&](const SourceTable& table) { return Matches(pattern, table.schema.name); });
  };
  const auto matches_partition = [&](const char* option, const std::string& pattern) {
    const auto matches = [&](const TableName& name) { return Matches(pattern, name); };
    const auto partitioned = std::ranges::find_if(catalog_, [&](const SourceTable& table) {
      return std::ranges::any_of(table.partitions, matches, &Partition::name);
    });
    if (partitioned == catalog_.end()) return false;
    add_no_match(fmt::format("{} {} matches only partitions of {}", option, pattern,
                             partitioned->schema.name.ToString()),
                 "name the partitioned table, which is replicated as a whole");
    return true;
  };
  for (const TablePattern& pattern : ToSpanOrEmpty(selection_.tables)) {
    if (std::ranges::contains(ToSpanOrEmpty(earlier.tables), pattern) ||
        matches_table(pattern.from) || matches_partition("--table", pattern.from))
      continue;
    add_no_match(fmt::format("--table {} matches no table", pattern.from),
                 "check its spelling and case; copy and verify read views, but sync does not");
  }
  for (const std::string& pattern : ToSpanOrEmpty(selection_.exclude)) {
    if (std::ranges::contains(ToSpanOrEmpty(earlier.exclude), pattern) || matches_table(pattern) ||
        matches_partition("--exclude", pattern))
      continue;
    const auto similar = std::ranges::find_if(catalog_, [&](const SourceTable& table) {
      return IsSelected(table) && NearlyMatchesTable(pattern, table.schema.name);
    });
    if (similar == catalog_.end()) {
      log.Warn(fmt::format("--exclude {} matches no table", pattern));
      continue;
    }
    add_no_match(
        fmt::format("--exclude {} matches no table, but nearly matches {}, which would be copied",
                    pattern, similar->schema.name.ToString()),
        "correct its spelling and case, or remove it; each --exclude accepts one name or glob");
  }
  for (const auto& [from, to] : selection_.schemas) {
    const auto get_schema = [](const SourceTable& table) { return table.schema.name.schema; };
    if (from.empty() || earlier.schemas.contains(from) ||
        std::ranges::contains(catalog_, from, get_schema))
      continue;
    add_no_match(fmt::format("--schema {}={}: no table is in schema {}", from, to, from),
                 "check its spelling and case");
  }
  const auto is_raw = [](const SelectedTable& table) {
    return table.schema->replication_options.raw_text;
  };
  if (const auto selected = SelectTables(); source_.charset == Charset::kOther &&
                                            std::ranges::any_of(selected, is_raw) &&
                                            !std::ranges::all_of(selected, is_raw)) {
    diagnostics.push_back(
        {.message = "--raw-text is for only some tables, but the source converts the "
                    "text of its whole change log or of none",
         .hint = "give it for all tables, or replicate those in a second pipeline "
                 "with its own --name"});
  }
  const auto check_tables = [&]<typename T>(const char* option,
                                            PerTable<T> TableSelection::* values) {
    for (const auto& [pattern, value] : selection_.*values) {
      if (pattern.empty() || (earlier.*values).contains(pattern) || matches_table(pattern))
        continue;
      add_no_match(fmt::format("{} {} matches no table", option, pattern),
                   "check its spelling and case");
    }
  };
  check_tables("--key", &TableSelection::keys);
  check_tables("--deletes", &TableSelection::soft_deletes);
  check_tables("--loaded-at", &TableSelection::loaded_at);
  check_tables("--raw-text", &TableSelection::raw_text);
  check_tables("--format", &TableSelection::json_lines);
  using ColumnLists = PerTable<std::vector<std::string>>;
  const auto check_columns = [&](const char* option, const ColumnLists& lists,
                                 const ColumnLists& stored) {
    for (const auto& [pattern, names] : lists) {
      for (const std::string& name : names) {
        if (stored.contains(pattern) && std::ranges::contains(stored.at(pattern), name)) continue;
        const auto has_column = [&](const SourceTable& table) {
          return (pattern.empty() || Matches(pattern, table.schema.name)) &&
                 table.schema.HasColumn(name);
        };
        if (std::ranges::any_of(catalog_, has_column)) continue;
        add_no_match(fmt::format("{}: no table {}has a column {}", option,
                                 pattern.empty() ? "" : pattern + " ", name),
                     "check the spelling and case of both");
      }
    }
  };
  check_columns("--columns", selection_.columns, earlier.columns);
  check_columns("--exclude-columns", selection_.exclude_columns, earlier.exclude_columns);
  return diagnostics;
}

}  // namespace tailrace
