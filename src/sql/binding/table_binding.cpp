#include "sql/binding/table_binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::sql {
namespace {

// Some engines have no boolean type, no integer type, or no wide enough timestamp with time zone.
bool CanStoreMetadata(TypeKind column, TypeKind metadata) {
  return column == metadata || (metadata == TypeKind::kBool && column == TypeKind::kInteger) ||
         (metadata == TypeKind::kInteger && column == TypeKind::kDecimal) ||
         (metadata == TypeKind::kTimestampTz && column == TypeKind::kTimestamp);
}

class TableBinder {
 public:
  TableBinder(const TableMapping& mapping, const TargetTable& table, const Catalog& catalog)
      : mapping_(mapping), table_(table), catalog_(catalog) {
    binding_.mapping = mapping;
    binding_.target = table;
    binding_.has_merge =
        catalog.capabilities().merge && dialect_.features().merge_deletes && !table.has_rules;
    binding_.checks_each_row =
        !dialect_.features().disable_constraints.empty() || dialect_.features().loads_row_by_row;
    binding_.table = dialect_.QuoteTable(table.name);

    for (const TargetColumn& column : table.columns)
      unmatched_[info_.NormalizeColumnName(column.name)] = &column;
  }

  TableBinding Run() && {
    const TableSchema& schema = *mapping_.schema;
    std::map<std::string, std::string> seen;
    for (const Column& column : schema.columns) {
      const auto [existing, is_new] =
          seen.emplace(info_.NormalizeColumnName(column.name), column.name);
      if (is_new) {
        BindColumn(column);
      } else {
        AddMismatch(
            column.name,
            fmt::format("the target cannot distinguish it from column {}, as its column names "
                        "are case-insensitive",
                        existing->second),
            "exclude one of the columns with --exclude-columns");
      }
    }
    binding_.plan.warnings.append_range(table_.warnings);
    for (const MetadataColumn metadata_column : kMetadataColumns)
      BindMetadataColumn(metadata_column);
    for (const auto& [name, column] : unmatched_) AddTargetOnlyColumn(*column);
    if (binding_.schema_mismatches.empty()) ComputeTraits();
    return std::move(binding_);
  }

 private:
  void AddMismatch(const std::string& column, std::string message, std::string hint) {
    binding_.schema_mismatches.push_back({.message = std::move(message),
                                          .location = {.column = column},
                                          .hint = std::move(hint),
                                          .code = ErrorCode::kSchemaMismatch});
  }

  void BindColumn(const Column& column) {
    const auto found = unmatched_.extract(info_.NormalizeColumnName(column.name));
    if (!found) {
      AddMismatch(
          column.name,
          fmt::format("the column is missing from the target table {}", table_.name.ToString()),
          "add the column to the target table, or exclude it with --exclude-columns");
      return;
    }
    const TargetColumn& target = *found.mapped();
    const bool in_key = binding_.IsKeyColumn(&column - mapping_.schema->columns.data());
    if (GetTypeCompatibility(column.type, target.type) == TypeCompatibility::kIncompatible) {
      AddMismatch(
          column.name,
          fmt::format("the source type {} cannot be written exactly to the target's type {}",
                      column.type.native, target.type.native),
          "give the target's column the source's type, or a text type");
    } else if (dialect_.NeedsExactMatch(column.type, target.type)) {
      if (in_key) key_conflates_values_ = true;
    } else if (in_key && target.type.modifier == kCaseless && column.type.modifier != kCaseless) {
      AddMismatch(column.name, "the target column could compare two distinct source keys as equal",
                  "give the target's column a case-sensitive type and collation");
    }
    if (mapping_.schema->key.empty() &&
        std::ranges::contains(dialect_.features().row_address,
                              info_.NormalizeColumnName(column.name))) {
      AddMismatch(column.name,
                  "the column hides the row ID pseudo-column that the target uses to distinguish "
                  "duplicate rows",
                  "give the source's table a primary key, or use --exclude-columns");
    }
    if (target.generated) {
      binding_.plan.warnings.push_back(
          fmt::format("column {} is not copied: the target computes it", column.name));
    } else if (target.not_null && column.nullable) {
      binding_.rejects_nulls = true;
      binding_.plan.warnings.push_back(fmt::format(
          "column {} is NOT NULL only on the target, so a row with NULL is rejected", column.name));
    }
    AddBoundColumn(column, target, ChooseInvalidUtf8Policy(column, target));
    if ((mapping_.streams_changes || MatchesRows(mapping_.load_mode)) &&
        (in_key || mapping_.schema->key.empty()))
      CheckAlternateFormats(column, in_key, binding_.columns.back());
  }

  void CheckAlternateFormats(const Column& column, bool in_key, TargetColumn& target) {
    const AlternateFormats formats = catalog_.FindAlternateFormats(table_, target, column.type);
    target.has_alternate_formats = formats.found;
    if (!in_key || formats.unsupported.empty()) return;
    AddMismatch(column.name,
                fmt::format("the target stores keys such as '{}', which cannot be matched with the "
                            "source's values",
                            formats.unsupported),
                "update those keys to ISO 8601 text in UTC, or use --mode replace");
  }

  InvalidUtf8Policy ChooseInvalidUtf8Policy(const Column& column, const TargetColumn& target) {
    const ReplicationOptions& options = mapping_.schema->replication_options;
    const TypeKind kind = column.type.kind;
    if (!options.allows_invalid_utf8 || !IsRepresentedAsText(kind))
      return InvalidUtf8Policy::kAccept;
    if (options.raw_text && kind == TypeKind::kText && target.type.kind == TypeKind::kBytes)
      return InvalidUtf8Policy::kStoreAsBytes;
    if (options.raw_text && info_.charset == Charset::kOther) {
      AddMismatch(column.name, "the target would convert the column's raw text as if it were UTF-8",
                  "remove --raw-text, or give the target's column a binary type");
    }
    return info_.charset == Charset::kAnyBytes ? InvalidUtf8Policy::kAccept
                                               : InvalidUtf8Policy::kReject;
  }

  void BindMetadataColumn(MetadataColumn metadata_column) {
    const Column& column = GetMetadataColumnDefinition(metadata_column);
    const auto found = unmatched_.extract(info_.NormalizeColumnName(column.name));
    if (!found) {
      if (!RequiresMetadataColumn(mapping_, metadata_column)) return;
      AddMismatch(
          column.name,
          fmt::format("tailrace needs a column of this name for {}",
                      DescribeMetadataColumn(metadata_column)),
          "if the source has such a column, exclude it with --exclude-columns; otherwise run "
          "sync again to add it");
    } else if (found.mapped()->generated ||
               !CanStoreMetadata(found.mapped()->type.kind, column.type.kind)) {
      AddMismatch(column.name,
                  fmt::format("tailrace stores {} in this column, which its type does not accept",
                              DescribeMetadataColumn(metadata_column)),
                  "drop or rename the column in the target table");
    } else {
      binding_.metadata_columns.push_back(metadata_column);
      AddBoundColumn(column, *found.mapped(), InvalidUtf8Policy::kAccept);
    }
  }

  void AddBoundColumn(const Column& column, const TargetColumn& target,
                      InvalidUtf8Policy invalid_utf8) {
    const auto remapper = mapping_.key_remappers.find(binding_.columns.size());
    const bool is_remapped = remapper != mapping_.key_remappers.end();
    const bool in_key = binding_.IsKeyColumn(binding_.columns.size());
    binding_.columns.push_back(target);
    binding_.max_compared_bytes.push_back(dialect_.GetFingerprintLimit(target.type));
    binding_.load_columns.push_back({.name = target.name,
                                     .source = &column,
                                     .type = target.type,
                                     .invalid_utf8 = invalid_utf8,
                                     .key_remapper = is_remapped ? remapper->second.get() : nullptr,
                                     .in_key = in_key});
  }

  void AddTargetOnlyColumn(const TargetColumn& column) {
    if (column.generated) return;
    // A load mode that matches existing rows may never insert one.
    if (column.not_null && !column.has_default &&
        (mapping_.streams_changes || !MatchesRows(mapping_.load_mode))) {
      AddMismatch(column.name,
                  fmt::format("the column exists only in {}, and is NOT NULL without a default",
                              table_.name.ToString()),
                  "give the target's column a default, or allow NULL");
    }
    binding_.target_only_columns.push_back(column);
  }

  void ComputeTraits() {
    TableTraits& traits = binding_.traits;
    traits = {.key_enforced = false,
              .updatable_columns = false,
              .has_target_only_columns = !binding_.target_only_columns.empty(),
              .triggers = table_.has_triggers,
              .rules = table_.has_rules,
              .may_disable_triggers = !table_.disable_triggers.empty(),
              .foreign_keys = table_.foreign_keys,
              .key_conflates_values = key_conflates_values_};
    for (const size_t index : mapping_.schema->key) {
      traits.key.push_back(binding_.columns[index].name);
      if (binding_.columns[index].type.modifier == kCaseless) traits.caseless_key = true;
    }
    const std::set<std::string> key(traits.key.begin(), traits.key.end());
    for (const std::vector<std::string>& columns : table_.unique_keys) {
      const std::set<std::string> unique(columns.begin(), columns.end());
      if (!key.empty() && unique == key) traits.key_enforced = true;
      if (key.empty() || !std::ranges::includes(unique, key)) traits.other_unique_keys = true;
    }
    for (size_t index = 0; index < binding_.columns.size(); ++index) {
      const TargetColumn& column = binding_.columns[index];
      traits.always_identity = traits.always_identity || column.always_identity;
      if (binding_.IsKeyColumn(index) || column.generated) continue;
      traits.updatable_columns = true;
      traits.has_immutable_columns = traits.has_immutable_columns || column.always_identity;
    }
  }

  const TableMapping& mapping_;
  const TargetTable& table_;
  const Catalog& catalog_;
  const TargetInfo& info_ = catalog_.info();
  const Dialect& dialect_ = catalog_.dialect();
  std::map<std::string, const TargetColumn*> unmatched_;
  bool key_conflates_values_ = false;
  TableBinding binding_;
};

void AttachPlan(TablePlan plan, TableBinding& binding) {
  plan.warnings.insert_range(plan.warnings.begin(), binding.plan.warnings);
  for (const MetadataColumn metadata_column : binding.metadata_columns) {
    const TargetColumn& column = binding.columns[binding.GetColumnIndex(metadata_column)];
    plan.columns.push_back(
        {column.name, "", column.type.native, DescribeMetadataColumn(metadata_column)});
  }
  for (const TargetColumn& column : binding.target_only_columns) {
    plan.columns.push_back({column.name, "", column.type.native,
                            "target-only: a new row gets its default, and an update keeps it"});
  }
  binding.plan = std::move(plan);
}

}  // namespace

size_t TableBinding::GetColumnIndex(MetadataColumn metadata_column) const {
  return schema().columns.size() +
         (std::ranges::find(metadata_columns, metadata_column) - metadata_columns.begin());
}

void TableBinding::CheckNulls(std::span<const Cell> cells, bool may_be_discarded) const {
  for (size_t column = 0; column < schema().columns.size(); ++column) {
    if (!cells[column].null() && !load_columns[column].type.empty_is_null) continue;
    const bool in_key = IsKeyColumn(column);
    if (!in_key && (!columns[column].not_null || columns[column].generated)) continue;
    if (!in_key && may_be_discarded && !columns[column].replaces_null) continue;
    if (!load_columns[column].IsStoredAsNull(cells[column])) continue;
    Diagnostic diagnostic{
        .message = "the value is NULL, and the target's column is NOT NULL",
        .location = {.key = FormatRowKey(schema(), cells), .column = schema().columns[column].name},
        .hint = "make the target's column nullable, then run the command again"};
    if (!cells[column].null()) {
      diagnostic.message =
          "the value is empty, which the target stores as NULL, and NULL is not allowed";
      if (in_key) diagnostic.hint = "give the row another key at the source";
    } else if (in_key) {
      diagnostic.message = "the value is NULL, so --key does not identify the row";
      diagnostic.hint =
          mapping.streams_changes
              ? "give the row a value at the source; or choose another --key, with --recopy"
              : "give the row a value at the source, or choose another --key";
    }
    throw Error(ErrorKind::kRow, diagnostic);
  }
}

void TableBinding::CheckComparable(std::span<const Cell> cells) const {
  for (size_t column = 0; column < schema().columns.size(); ++column) {
    if (max_compared_bytes[column] == SIZE_MAX || !cells[column].has_bytes()) continue;
    ConversionBuffers buffers;
    const Value value = load_columns[column].ConvertCell(cells[column], buffers);
    size_t size = 0;
    if (const auto* text = std::get_if<Text>(&value)) size = text->text.size();
    if (const auto* bytes = std::get_if<Bytes>(&value)) size = bytes->bytes.size();
    if (size <= max_compared_bytes[column]) continue;
    throw Error(ErrorKind::kRow,
                {.message = fmt::format(
                     "a row without a key is matched by its values, and the target cannot "
                     "compare a value of more than {} bytes",
                     max_compared_bytes[column]),
                 .location = {.key = FormatRowKey(schema(), cells),
                              .column = schema().columns[column].name},
                 .hint = "give the source's table a primary key, or name one with --key",
                 .code = ErrorCode::kNoRowIdentifier});
  }
}

void TableBinding::CheckInsert(std::span<const Cell> cells) const {
  CheckNulls(cells);
  if (std::ranges::none_of(cells.first(schema().columns.size()), &Cell::absent)) return;
  throw Error(ErrorKind::kRow,
              {.message = "the change log is missing some of the inserted row's values",
               .location = {.key = FormatRowKey(schema(), cells)},
               .hint = MakeReloadHint(schema().name)});
}

bool IsBindingReusable(const TableMapping& bound, const TableMapping& mapping) {
  return std::ranges::equal(bound.schema->columns, mapping.schema->columns, {}, &Column::codec,
                            &Column::codec) &&
         bound.load_mode == mapping.load_mode &&
         (mapping.streams_changes || bound.schema == mapping.schema);
}

Error MakeMissingTableError(const TableMapping& mapping) {
  return {ErrorKind::kTable,
          {.message = fmt::format("target table {} does not exist", mapping.target.ToString()),
           .location = {.table = mapping.schema->name.ToString()}}};
}

void NormalizeForeignKeyNames(TargetTable& table, std::span<const TableMapping> mappings,
                              const Catalog& catalog) {
  if (catalog.info().case_sensitive) return;
  for (ForeignKey& key : table.foreign_keys) {
    for (TableName* name : {&key.child, &key.parent}) {
      const auto mapping =
          std::ranges::find(mappings, Lowercase(name->ToString()),
                            [](const TableMapping& r) { return Lowercase(r.target.ToString()); });
      if (mapping != mappings.end()) *name = mapping->target;
    }
  }
}

std::vector<TableBinding> BindTables(std::span<const TableMapping> mappings,
                                     std::span<const TargetTable> tables, const Catalog& catalog) {
  std::vector<TableBinding> bindings;
  bindings.reserve(mappings.size());
  std::vector<PlannerInput> planned;
  for (size_t index = 0; index < mappings.size(); ++index) {
    const TableBinding& binding =
        bindings.emplace_back(TableBinder(mappings[index], tables[index], catalog).Run());
    if (!binding.schema_mismatches.empty()) continue;
    const auto source_columns = std::span(binding.columns).first(binding.schema().columns.size());
    planned.push_back(
        {binding.mapping, MapToVector(source_columns, &TargetColumn::type), binding.traits});
  }
  std::vector<TablePlan> plans = PlanTables(planned, catalog.capabilities());
  auto plan = plans.begin();
  for (TableBinding& binding : bindings) {
    if (binding.schema_mismatches.empty()) AttachPlan(std::move(*plan++), binding);
    for (const ForeignKey& key : binding.traits.foreign_keys) {
      const auto child = std::ranges::find(mappings, key.child, &TableMapping::target);
      if (!binding.plan.foreign_key_group.referenced || key.parent != binding.mapping.target ||
          child == mappings.end())
        continue;
      if (key.acts_on_delete) binding.cascades.push_back(key);
      if (key.acts_on_update && child->schema->key.empty())
        binding.cascades_to_keyless_table = true;
    }
  }
  return bindings;
}

}  // namespace tailrace::sql
