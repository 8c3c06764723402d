#include "feed/schema_inference.h"

#include <fmt/format.h>

#include "engine/reconcile/table_selector.h"
#include "feed/adopted_types.h"
#include "feed/exclusions.h"
#include "formats/types.h"
#include "model/schema/table_pattern.h"

namespace tailrace::feed {
namespace {

using ColumnNames = std::vector<std::string>;

bool IsTextual(const Type& type) {
  return (type.kind == TypeKind::kArray ? type.element->kind : type.kind) == TypeKind::kText;
}

// Rows older than a new column get its backfill value or NULL. The first `original_count` columns
// have no older rows.
void AddColumns(TableSchema& table, std::span<const Column> columns, size_t original_count,
                const std::map<std::string, std::string>& backfills = {}) {
  for (const Column& column : columns) {
    const size_t index = table.GetColumnIndex(column.name);
    if (index == table.columns.size()) {
      table.columns.push_back({.id = static_cast<int>(index) + 1,
                               .name = column.name,
                               .type = column.type,
                               .encoding = column.encoding});
      if (std::cmp_less(&column - columns.data(), original_count)) continue;
      const auto backfill = backfills.find(column.name);
      // A previously excluded column had other values in the older rows.
      const bool is_filled =
          backfill != backfills.end() && !table.excluded_column_ids.contains(column.name);
      table.history.backfill_values.emplace_back(
          column.name, is_filled ? std::optional(backfill->second) : std::nullopt);
    } else if (Column& known = table.columns[index]; !IsAdopted(known)) {
      known.type = formats::GetCommonSupertype(known.type, column.type);
    }
  }
}

bool IsRenamed(const TableName& table, const TableSelection& selection) {
  return selection.tables &&
         std::ranges::any_of(*selection.tables, [&](const TablePattern& pattern) {
           return !pattern.to.empty() && Matches(pattern.from, table);
         });
}

// A feed has no default schema, but each table may be in the default schema of its own source.
SourceInfo MakeSourceInfo(const TableSchema& table, const TableSelection& selection) {
  const bool is_default =
      IsRenamed(table.name, selection) || table.storage_fingerprint == kInDefaultSchema;
  return {.instance = "feed", .default_schema = is_default ? table.name.schema : ""};
}

void UnifySharedTargetColumns(std::vector<InferredTable>& inferred_tables) {
  std::map<TableName, TableSchema> merged_schemas;
  for (const InferredTable& inferred : inferred_tables) {
    const auto [merged, is_first] = merged_schemas.try_emplace(inferred.target, inferred.schema);
    if (!is_first) AddColumns(merged->second, inferred.schema.columns, 0);
  }
  for (InferredTable& inferred : inferred_tables) {
    inferred.schema.columns = merged_schemas[inferred.target].columns;
    inferred.schema.history = merged_schemas[inferred.target].history;
  }
}

// Returns true if wal2json's before images contain only a key rather than full rows.
bool IsIdentityKey(const InferredTable& inferred) {
  const auto is_omitted = [&](const Column& column) {
    return !std::ranges::contains(inferred.observed->identity, column.name) &&
           inferred.schema.history.FindBackfillValue(column.name) == nullptr;
  };
  return inferred.observed != nullptr && !inferred.observed->identity.empty() &&
         std::ranges::any_of(inferred.schema.columns, is_omitted);
}

// Returns the key that the events declare. A message key is arbitrary, so it is ignored unless it
// names columns.
ColumnNames GetDeclaredKey(InferredTable& inferred) {
  const ObservedSchema* observed = inferred.observed;
  const auto is_column = [&](const std::string& name) {
    return inferred.schema.HasColumn(name) ||
           std::ranges::contains(observed->columns, name, &Column::name);
  };
  if (observed == nullptr || inferred.is_stale_epoch ||
      !std::ranges::all_of(observed->key, is_column))
    return {};
  if (!observed->conflicting_key.empty()) {
    inferred.AddError(fmt::format("some of its events have the key {}, and others {}",
                                  Join(observed->key), Join(observed->conflicting_key)),
                      "name the one to use with --key");
  }
  return observed->key;
}

// Returns the target's primary key, or an empty list unless the events have all of its columns.
ColumnNames GetTargetKey(const TableSchema& table, const TargetTableInspection& existing,
                         const TargetInfo& target) {
  ColumnNames key;
  for (const std::string& name : existing.exists ? existing.primary_key : ColumnNames()) {
    const auto found = target.FindColumn(table.columns, name);
    if (found == table.columns.end()) return {};
    key.push_back(found->name);
  }
  return key;
}

}  // namespace

std::vector<InferredTable> InferTables(std::span<const TableState> stored,
                                       std::span<const ObservedSchema> observed_schemas,
                                       const TableSelection& selection, const TargetInfo& target) {
  std::vector<InferredTable> inferred_tables;
  for (const TableState& table : stored)
    inferred_tables.push_back({.schema = *table.schema, .stored = &table});
  for (const ObservedSchema& observed : observed_schemas) {
    const auto known =
        std::ranges::find(inferred_tables, observed.id, [](const auto& d) { return d.schema.id; });
    if (known == inferred_tables.end() && !observed.has_changes) continue;
    InferredTable& inferred =
        known != inferred_tables.end() ? *known : inferred_tables.emplace_back();
    inferred.observed = &observed;
    inferred.schema.id = observed.id;
    inferred.schema.name = observed.name;
    inferred.schema.storage_fingerprint = observed.in_default_schema ? kInDefaultSchema : "";
    const size_t original_count = observed.first_row_column_count > 0
                                      ? observed.first_row_column_count
                                      : observed.columns.size();
    if (inferred.stored == nullptr || inferred.stored->suspension_reason.empty())
      AddColumns(inferred.schema, observed.columns, inferred.stored != nullptr ? 0 : original_count,
                 observed.backfills);
  }

  TableSelection keyless = selection;
  keyless.keys.clear();
  std::erase_if(inferred_tables, [&](InferredTable& inferred) {
    const TableName& name = inferred.schema.name;
    const SourceInfo source = MakeSourceInfo(inferred.schema, selection);
    inferred.target = TableSelector(keyless, {}, source, target).GetTargetName(name);
    inferred.may_share_target = IsRenamed(name, selection) || selection.schemas.contains("") ||
                                selection.schemas.contains(name.schema);
    return !IsTableSelected(name, selection);
  });
  // A default cannot be written to older rows that are immutable, or mixed with other tables' rows.
  for (InferredTable& inferred : inferred_tables) {
    const auto shares_target = [&](const InferredTable& other) {
      return &other != &inferred && other.target == inferred.target;
    };
    for (auto& [column, value] : inferred.schema.history.backfill_values) {
      if (value && (inferred.stored == nullptr || !inferred.stored->schema->HasColumn(column)) &&
          ((target.append_only && inferred.stored != nullptr) ||
           std::ranges::any_of(inferred_tables, shares_target)))
        value.reset();
    }
  }
  UnifySharedTargetColumns(inferred_tables);
  for (InferredTable& inferred : inferred_tables) {
    inferred.schema.key = inferred.schema.primary_key = {};
    for (Column& column : inferred.schema.columns) {
      column.nullable = true;
      if (target.fixed_types) column.type = formats::WidenForFixedTypes(column.type);
    }
    std::map<std::string, int> excluded_columns = inferred.schema.excluded_column_ids;
    for (const Column& column : inferred.schema.columns) excluded_columns.emplace(column.name, 0);
    std::erase_if(excluded_columns, [&](const auto& column) {
      return IsColumnSelected(inferred.schema.name, column.first, selection);
    });
    const std::vector<SourceTable> catalog{{.schema = inferred.schema}};
    const SourceInfo source = MakeSourceInfo(inferred.schema, selection);
    inferred.schema = *TableSelector(keyless, catalog, source, target).SelectTables().at(0).schema;
    inferred.schema.excluded_column_ids = std::move(excluded_columns);
    std::erase_if(inferred.schema.history.backfill_values,
                  [&](const auto& fill) { return !inferred.schema.HasColumn(fill.first); });
  }
  return inferred_tables;
}

void AdoptTypes(InferredTable& inferred, const TargetTableInspection& existing,
                const TargetInfo& target) {
  for (Column& column : inferred.schema.columns) {
    const auto found = existing.column_types.find(target.NormalizeColumnName(column.name));
    if (found == existing.column_types.end() ||
        (inferred.stored != nullptr && inferred.stored->schema->HasColumn(column.name)))
      continue;
    const Type& target_type = found->second;
    if (const auto decoded = ChooseDecodedType(column.type, target_type);
        decoded && inferred.observed != nullptr && inferred.observed->has_undeclared_encodings) {
      column.type = *decoded;
      column.encoding = kAdoptedDebeziumEncoding;
      continue;
    }
    if (!IsTextual(column.type)) continue;
    const bool is_same_rank =
        (target_type.kind == TypeKind::kArray) == (column.type.kind == TypeKind::kArray);
    if (target_type.kind >= TypeKind::kDate && target_type.kind <= TypeKind::kInterval &&
        is_same_rank) {
      column.type = formats::MakeNamedType(
          {.kind = target_type.kind, .scale = target_type.kind > TypeKind::kDate ? 9 : 0});
      column.encoding = kAdoptedEncoding;
    } else if ((target_type.kind == TypeKind::kArray ? target_type.element->kind
                                                     : target_type.kind) == TypeKind::kOther) {
      column.type = target_type;
      column.encoding = kAdoptedEncoding;
    } else if (target_type.kind == TypeKind::kText && formats::IsUnknown(column.type)) {
      column.type = formats::MakeNamedType({});
    }
  }
}

void ChooseKey(InferredTable& inferred, const TableSelection& selection,
               const TargetTableInspection* existing, const TargetInfo& target) {
  TableSchema& table = inferred.schema;
  const ColumnNames* given = FindTableOption(selection.keys, table.name);
  const ColumnNames stored =
      inferred.stored != nullptr
          ? inferred.stored->schema->GetColumnNames(inferred.stored->schema->key)
          : ColumnNames();
  ColumnNames key = given != nullptr ? *given : GetDeclaredKey(inferred);
  const bool may_infer_key =
      given == nullptr &&
      (inferred.observed == nullptr || inferred.is_stale_epoch || !inferred.observed->keyless);
  if ((may_infer_key && key.empty()) || std::ranges::is_permutation(key, stored)) key = stored;
  if (may_infer_key && key.empty() && existing != nullptr)
    key = GetTargetKey(table, *existing, target);
  if (may_infer_key && key.empty() && IsIdentityKey(inferred)) key = inferred.observed->identity;
  for (const std::string& name : key) {
    const size_t index = table.GetColumnIndex(name);
    if (index == table.columns.size()) {
      inferred.AddError(
          fmt::format("its key has {}, which is not among the columns that are copied", name),
          "check --key, whose column names are case-sensitive; --key TABLE=A,B is for one table");
    } else if (!std::ranges::contains(table.key, index)) {
      table.key.push_back(index);
      table.columns[index].nullable = table.columns[index].zero_is_null = false;
    }
  }
  table.primary_key = table.key;
}

void MarkDecimalKeys(TableSchema& table, const TableSchema* copied) {
  for (const size_t index : table.key) {
    Column& column = table.columns[index];
    const bool is_copied =
        copied != nullptr && copied->HasColumn(column.name) &&
        copied->columns[copied->GetColumnIndex(column.name)].type.kind == TypeKind::kDecimal;
    if (column.type.kind == TypeKind::kDecimal && column.encoding.empty() && !is_copied)
      column.encoding = kTrimmedEncoding;
  }
}

}  // namespace tailrace::feed
