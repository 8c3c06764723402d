#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema/table_selection.h"
#include "model/spi/source.h"

// How --exclude, --exclude-columns and --columns apply to a table that is renamed or derived from
// another. TableSelection::aliases has the names under which they apply.
namespace tailrace {

// Whether an online schema change tool would give this name to its copy of `base_name`.
bool IsShadowTableName(std::string_view name, std::string_view base_name);

// Whether `text` differs from `pattern`, a name or a glob, only in case or by a typing error.
bool NearlyMatches(std::string_view pattern, std::string_view text);
// Whether `pattern`, which matches no table, was probably meant to match `name`.
bool NearlyMatchesTable(const std::string& pattern, const TableName& name);

// Whether an --exclude pattern matches `name`.
bool IsExcludedName(const TableSelection& selection, const TableName& name);

// The union of all --exclude-columns entries that apply to the table, sorted.
std::vector<std::string> GetExcludedColumns(const TableSelection& selection,
                                            const TableSchema& table);
// The --columns entry that applies to the table. Empty: all columns.
std::vector<std::string> GetListedColumns(const TableSelection& selection,
                                          const TableSchema& table);
// Combines GetListedColumns() and GetExcludedColumns().
ColumnFilter GetColumnFilter(const TableSelection& selection, const TableSchema& table);
// Whether an entry of either option has a table pattern that matches `name`.
bool HasColumnOption(const TableSelection& selection, const TableName& name);

// Returns the alias by which the table is excluded: one that --exclude matches, or that of a table
// with exclusions whose shadow table it is.
std::optional<TableName> FindExcludingAlias(const TableSelection& selection,
                                            const TableSchema& table);

// Returns a Diagnostic for each partition of `table` that was excluded as a table of its own, or
// had an exclusion for a column of `projected`.
Diagnostics CheckPartitionOrigins(const TableSelection& selection, const SourceTable& table,
                                  const TableSchema& projected);

// Returns a diagnostic for each column of `projected`, the replicated columns of `parent`, that the
// user has excluded for a child which is folded into `parent`.
Diagnostics CheckFoldedColumns(const TableSelection& selection,
                               std::span<const SourceTable> catalog, const SourceTable& parent,
                               const TableSchema& projected);

// Returns a Diagnostic for each generated column of `projected` that has an input which only
// `table` has. A column that --columns names is accepted.
Diagnostics CheckGeneratedColumnInputs(const TableSchema& table, const TableSchema& projected);

// Whether any of the three options is in use.
bool UsesExclusions(const TableSelection& selection);

// Updates `selection.aliases` from `catalog`. `stored` has the pipeline's tables, and `renames`
// comes from ChangeLog::ListRenames(). Returns a Diagnostic for each excluded table that has
// replaced one of `stored`.
Diagnostics UpdateAliases(TableSelection& selection, std::span<const SourceTable> catalog,
                          std::span<const TableState> stored = {},
                          std::span<const TableRename> renames = {});

}  // namespace tailrace
