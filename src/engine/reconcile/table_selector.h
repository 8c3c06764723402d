#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/schema/table_selection.h"
#include "model/spi/source.h"
#include "model/spi/target.h"

namespace tailrace {

struct SelectedTable {
  SchemaPtr schema;  // With only the selected columns.
  TableName target;
  Diagnostics diagnostics;
};

// Returns null if no table of `catalog` has this id.
const SourceTable* FindSourceTable(std::span<const SourceTable> catalog, const std::string& id);
// Returns null if none of `tables` has this source name.
const TableState* FindTableByName(std::span<const TableState> tables, const TableName& name);

// Makes `source` list the schemas that `selection` names.
void IncludeSchemas(const TableSelection& selection, Source& source);

// Returns `stored`, overridden by the options that are set in `given`.
TableSelection MergeSelection(TableSelection stored, const TableSelection& given);

// Applies a selection to the source's tables. The constructor's arguments must outlive the
// selector.
class TableSelector {
 public:
  TableSelector(const TableSelection& selection, std::span<const SourceTable> catalog,
                const SourceInfo& source, const TargetInfo& target)
      : selection_(selection), catalog_(catalog), source_(source), target_(target) {}

  [[nodiscard]] std::vector<SelectedTable> SelectTables() const;
  // Like SelectTables(), but also sets TableSchema::excluded, by which a pipeline detects new
  // columns.
  [[nodiscard]] std::vector<SelectedTable> SelectTablesToStream() const;

  // Returns whether the patterns select a table named `name`.
  [[nodiscard]] bool IsSelected(const TableName& name) const;
  // Returns whether a pattern that is not a glob selects `name`.
  [[nodiscard]] bool IsSelectedByName(const TableName& name) const;
  [[nodiscard]] TableName GetTargetName(const TableName& name) const;
  // Returns the index of the first --table pattern that selects `name`.
  [[nodiscard]] size_t GetPatternIndex(const TableName& name) const;

  // Returns a warning for each table that is excluded only because of an alias.
  [[nodiscard]] std::vector<std::string> DescribeInheritedExclusions() const;
  // Returns an error for each name that matches nothing, unless `earlier` already had it.
  [[nodiscard]] Diagnostics Validate(const TableSelection& earlier, Logger& log) const;

 private:
  [[nodiscard]] bool PatternSelects(const TablePattern& pattern, const TableName& name) const;
  [[nodiscard]] bool IsSelected(const SourceTable& table) const;

  const TableSelection& selection_;
  std::span<const SourceTable> catalog_;
  const SourceInfo& source_;
  const TargetInfo& target_;
};

}  // namespace tailrace
