#include "connectors/mysql/binlog/schema_evolution.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/strings.h"
#include "connectors/mysql/source/tables.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

// Returns the maximum length in bytes or characters, or nullopt if `native` is not a
// variable-length string type.
std::optional<int64_t> GetMaxLength(const ParsedColumnType& native) {
  if (native.name == "varchar" || native.name == "varbinary" || native.name == "char")
    return native.size;
  if (!native.name.ends_with("text") && !native.name.ends_with("blob")) return std::nullopt;
  const std::string size = native.name.substr(0, native.name.size() - 4);
  const int bits =
      std::map<std::string, int>{{"tiny", 8}, {"", 16}, {"medium", 24}, {"long", 32}}.at(size);
  return (int64_t{1} << bits) - 1;
}

// Whether changing `before` to `after` leaves every cell unchanged.
bool PreservesCells(const Column& before, const Column& after) {
  if (before.nullable && !after.nullable) return false;
  // AUTO_INCREMENT would replace zeros.
  if (before.identity != after.identity) return false;
  if (before.type.native == after.type.native) return true;
  const ParsedColumnType old_type(before.type.native);
  const ParsedColumnType new_type(after.type.native);
  if (old_type.collation != new_type.collation || old_type.zerofill || new_type.zerofill)
    return false;
  if (old_type.name == "enum" && new_type.name == "enum") {
    return std::ranges::all_of(old_type.labels, [&](const std::string& label) {
      return std::ranges::contains(new_type.labels, label);
    });
  }
  if (old_type.name == "set" && new_type.name == "set")
    return std::ranges::mismatch(old_type.labels, new_type.labels).in1 == old_type.labels.end();
  if (GetMaxLength(old_type) && GetMaxLength(new_type)) {
    const bool counts_bytes = old_type.name.ends_with("char") && new_type.name.ends_with("text");
    return *GetMaxLength(new_type) >= *GetMaxLength(old_type) * (counts_bytes ? 4 : 1) &&
           (new_type.name != "char" || old_type.name == "char");
  }
  const bool wider =
      GetTypeCompatibility(before.type, after.type) == TypeCompatibility::kAssignable &&
      (old_type.is_unsigned || !new_type.is_unsigned);
  if (old_type.name == "decimal" && new_type.name == "decimal")
    return wider && old_type.scale == new_type.scale;
  // The neutral types do not distinguish all of MySQL's integer sizes.
  return wider && old_type.GetIntegerBits() > 0 &&
         old_type.GetIntegerBits() < new_type.GetIntegerBits();
}

// Tracks one column through the DDL statements.
struct ColumnLineage {
  std::string origin;  // The column's original name; empty if it was added.
  bool has_default = false;
  int redefinition_count = 0;
  bool is_altered = false;  // Altered by a later statement.
};

class ColumnLineageTracker {
 public:
  ColumnLineageTracker(const TableSchema& stored, const TableSchema& current)
      : stored_(stored), current_(current) {
    for (const Column& column : stored.columns) lineages_[Lowercase(column.name)] = {column.name};
    for (const auto& [name, id] : stored.excluded_column_ids) lineages_[Lowercase(name)] = {name};
  }

  // DecodeQuery() handles the other kinds of operation.
  void ApplyOperation(const DdlOperation& operation) {
    using enum DdlKind;
    const DdlKind kind = operation.kind;
    const std::string name = Lowercase(operation.column);
    if (kind == kAddsColumn) AssignName(name, {.has_default = operation.has_default});
    if (kind == kRenamesColumn || kind == kRedefinesColumn || kind == kChangesDefault)
      AlterColumn(name, operation);
    if (kind == kRenames) evolution_.names.push_back(operation.new_table);
    if (kind == kUnknown) evolution_.reload_reason = "a statement may have changed its rows";
    if (kind == kDropsColumn) {
      released_names_.insert(name);
      lineages_.erase(name);
    }
  }

  SchemaEvolution Finish(const Relation& relation, Connection& connection) && {
    for (const Column& column : current_.columns) {
      auto lineage = lineages_.extract(Lowercase(column.name));
      if (!lineage) {
        RequireReload("the binlog does not show how column {} was added", column.name);
      } else if (!lineage.mapped().origin.empty()) {
        TraceExistingColumn(column, lineage.mapped(), *relation.FindColumn(column.name));
      } else if (evolution_.reload_reason.empty()) {
        ComputeBackfillValue(column, lineage.mapped(), *relation.FindColumn(column.name),
                             connection);
      }
    }
    for (const auto& [name, lineage] : lineages_) {
      if (stored_.HasColumn(lineage.origin))
        RequireReload("the binlog does not show how column {} was removed", lineage.origin);
    }
    return std::move(evolution_);
  }

 private:
  void RequireReload(const char* reason_format, const std::string& column) {
    if (evolution_.reload_reason.empty())
      evolution_.reload_reason = fmt::format(fmt::runtime(reason_format), column);
  }

  void AssignName(const std::string& name, ColumnLineage lineage) {
    if (released_names_.contains(name) || !lineages_.emplace(name, std::move(lineage)).second)
      RequireReload("two columns have had the name {}", name);
  }

  void AlterColumn(const std::string& name, const DdlOperation& operation) {
    auto entry = lineages_.extract(name);
    if (!entry) return;
    ColumnLineage& lineage = entry.mapped();
    lineage.is_altered = true;
    lineage.redefinition_count += operation.kind == DdlKind::kRedefinesColumn ? 1 : 0;
    if (Lowercase(operation.new_column) != name) released_names_.insert(name);
    AssignName(Lowercase(operation.new_column), lineage);
  }

  void TraceExistingColumn(const Column& column, const ColumnLineage& lineage,
                           const Attribute& attribute) {
    evolution_.previous_column_names[column.name] = lineage.origin;
    const size_t index = stored_.GetColumnIndex(lineage.origin);
    if (index == stored_.columns.size()) return;
    const Column& old = stored_.columns[index];
    // Only the last definition is known. Making a nullable TIMESTAMP NOT NULL replaces NULL with
    // the current time.
    const bool may_replace_nulls =
        column.zero_is_null && column.type.kind == TypeKind::kTimestampTz && !attribute.nullable;
    if (lineage.redefinition_count > (may_replace_nulls ? 0 : 1) || !PreservesCells(old, column) ||
        (lineage.redefinition_count == 0 && old.type.native != column.type.native))
      RequireReload("ALTER TABLE may have changed the values of column {}", column.name);
  }

  void ComputeBackfillValue(const Column& column, const ColumnLineage& lineage,
                            const Attribute& attribute, Connection& connection) {
    std::optional<std::string> cell;
    const ParsedColumnType native(column.type.native);
    bool known = !lineage.is_altered && !attribute.auto_increment && !attribute.generated;
    if (lineage.has_default) {
      known =
          known && (!attribute.has_default || ReadDefault(connection, current_.name, column, cell));
    } else if (attribute.has_default) {
      known = false;  // The first TIMESTAMP column may get an implicit default.
    } else if (!attribute.nullable) {
      cell = GetMaxLength(native) ? "" : "0";
      known = known && (GetMaxLength(native) || column.type.kind == TypeKind::kInteger);
    }
    if (!known) RequireReload("new column {} may have been filled row by row", column.name);
    evolution_.backfill_values.emplace_back(column.name, std::move(cell));
  }

  const TableSchema& stored_;
  const TableSchema& current_;
  std::map<std::string, ColumnLineage> lineages_;  // By current name, in lowercase.
  std::set<std::string> released_names_;
  SchemaEvolution evolution_;
};

}  // namespace

SchemaEvolution ComputeSchemaEvolution(const TableSchema& stored, const TableSchema& current,
                                       const Relation& relation,
                                       std::span<const DdlOperation> operations,
                                       Connection& connection) {
  ColumnLineageTracker tracker(stored, current);
  for (const DdlOperation& operation : operations) tracker.ApplyOperation(operation);
  return std::move(tracker).Finish(relation, connection);
}

}  // namespace tailrace::mysql
