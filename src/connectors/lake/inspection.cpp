#include "connectors/lake/inspection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "common/strings.h"
#include "connectors/lake/paths.h"
#include "connectors/lake/schema_compatibility.h"
#include "engine/connector_support/append_only_target.h"
#include "engine/connector_support/common_errors.h"
#include "model/state/pipeline_state.h"

namespace tailrace::lake {
namespace {

Diagnostics ValidateTableOptions(const TableMapping& mapping) {
  const TableSchema& table = *mapping.schema;
  Diagnostics diagnostics;
  if (MatchesRows(mapping.load_mode) || mapping.load_mode == LoadMode::kAppend) {
    diagnostics.push_back(
        {.message = fmt::format("a lake's files are immutable, so a lake has no --mode {}",
                                GetName(mapping.load_mode)),
         .hint = "give --mode replace for a new snapshot, or copy into a database"});
  }
  if (table.replication_options.soft_deletes) {
    diagnostics.push_back(
        {.message = "a lake keeps each delete as a row, and has no --deletes mark",
         .hint = "give --deletes apply here, and mark when you sync from the lake"});
  }
  if (mapping.strategy != ApplyStrategy::kAuto || mapping.send > SendMode::kBulk) {
    diagnostics.push_back({.message = "a lake accepts rows only as files, in source order",
                           .hint = "remove --strategy and --send"});
  }
  for (const Column& column : table.columns) {
    constexpr std::array<std::string_view, 4> kReservedNames{
        kFallbackOperationColumn, kSequenceColumn, kSnapshotColumn, kMissingColumn};
    const std::string name = Lowercase(column.name);
    if (std::ranges::contains(kReservedNames, name) ||
        (table.replication_options.loaded_at && name == kLoadedAtColumn) || !IsUtf8(name)) {
      diagnostics.push_back({.message = "a lake cannot have a column of this name",
                             .location = {.column = column.name},
                             .hint = "rename the column, or exclude it with --exclude-columns"});
    }
  }
  return diagnostics;
}

TablePlan MakeTablePlan(const TableMapping& mapping, const FileSchema& file_schema) {
  const TableSchema& table = *mapping.schema;
  const bool parquet = file_schema.format == FileFormat::kParquet;
  TablePlan plan{.identifier = {file_schema.key, file_schema.key.empty() ? "the table has no key"
                                                                         : GetKeyReason(table)},
                 .send = {SendMode::kBulk,
                          fmt::format("as {} files, under {}", parquet ? "Parquet" : "JSON Lines",
                                      GetSnapshotDirectory(MakeEntityName(mapping.target)))},
                 .batch_size = {0, "--file-size limits the files"}};
  for (const Column& column : table.columns) {
    const Field& field = *file_schema.Find(column.name);
    const bool as_text =
        field.storage_type == StorageType::kText && column.type.kind != TypeKind::kText;
    plan.columns.push_back(
        {column.name, column.type.native, field.FormatStorageType(),
         as_text ? "as text, which every reader reads exactly" : "holds the same values"});
  }
  if (mapping.streams_changes && table.has_unenforced_key()) {
    plan.warnings.push_back(fmt::format(
        "its key is not enforced: a merge fails if a change matches a duplicate value of {}",
        Join(file_schema.key)));
  }
  if (mapping.streams_changes && !table.cascades.empty())
    plan.warnings.push_back(FormatCascadeWarning("a lake"));
  return plan;
}

// Returns true if the lake table retains `field` although the source no longer has that column.
bool IsTargetOnlyColumn(const Field& field, const TableMapping& mapping) {
  if (mapping.schema->HasColumn(field.name)) return false;
  const SchemaChange* schema_change = mapping.schema_change.get();
  if (schema_change == nullptr || !schema_change->before->HasColumn(field.name)) return true;
  return schema_change->keeps_columns &&
         std::ranges::none_of(schema_change->previous_column_names,
                              [&](const auto& origin) { return origin.second == field.name; });
}

void InspectExistingTable(const TableMapping& mapping, const TableMetadata& table_metadata,
                          bool cleared, TargetTableInspection& inspection) {
  const FileSchema requested = MakeSnapshotSchema(mapping);
  inspection.exists = true;
  inspection.has_rows = table_metadata.estimated_rows > 0;
  inspection.matches_created_schema = requested == table_metadata.file_schema;
  inspection.has_target_only_columns =
      std::ranges::any_of(table_metadata.file_schema.columns,
                          [&](const Field& field) { return IsTargetOnlyColumn(field, mapping); });
  if (cleared || (mapping.schema_change && mapping.schema_change->reloads)) return;
  const std::string hint = mapping.streams_changes ? MakeReloadHint(mapping.schema->name)
                                                   : "give --mode replace for a new snapshot";
  // A change feed cannot be reloaded, so only its later files use different directories.
  if (const std::string conflict = FindDirectoryKeyConflict(requested, table_metadata);
      !conflict.empty() && inspection.has_rows &&
      !(mapping.schema_change && mapping.schema_change->widens))
    inspection.alter_errors.push_back({.message = conflict, .hint = hint});
  if (mapping.schema_change) {
    if (const std::string reason = GetReloadReason(mapping, table_metadata); !reason.empty())
      inspection.alter_errors.push_back({.message = reason, .hint = hint});
  } else if (const std::string mismatch = FindSchemaMismatch(requested, table_metadata);
             inspection.has_rows && !mismatch.empty()) {
    inspection.schema_mismatches.push_back(
        {.message = "the source schema does not match the lake table: " + mismatch,
         .hint = hint,
         .code = ErrorCode::kSchemaMismatch});
  }
}

// Reports files that tailrace did not write, which a reader of the whole directory would include.
void FindForeignFiles(std::span<const TableMapping> mappings, LakeClient& client,
                      std::vector<TargetTableInspection>& inspections) {
  if (std::ranges::all_of(inspections, &TargetTableInspection::exists) ||
      client.store().List("raw/", 1).empty())
    return;
  std::vector<std::string> found(mappings.size());
  RunInParallel(mappings.size(), [&](size_t index) {
    if (inspections[index].exists) return;
    const std::string entity = MakeEntityName(mappings[index].target);
    for (const std::string& directory :
         {GetSnapshotDirectory(entity), GetChangesDirectory(entity)}) {
      for (const std::string& name : client.store().List(directory, 1)) found[index] = name;
    }
  });
  const LakeMetadata& metadata = *client.ReloadMetadata();
  for (auto [mapping, inspection, file] : std::views::zip(mappings, inspections, found)) {
    if (file.empty() || metadata.tables.contains(MakeEntityName(mapping.target))) continue;
    inspection.diagnostics.push_back(
        {.message = fmt::format("{} is in the table's directory, but is not listed in {}",
                                client.GetDisplayPath(file), kMetadataPath),
         .hint =
             "move the directory's files elsewhere, or choose another lake or another name with "
             "--table FROM=TO"});
  }
}

}  // namespace

std::vector<TargetTableInspection> InspectLakeTables(std::span<const TableMapping> mappings,
                                                     LakeClient& client,
                                                     const std::string& pipeline) {
  const std::shared_ptr<const LakeMetadata> metadata = client.ReloadMetadata();
  std::set<TableName> cleared;
  for (const TableMapping& mapping : mappings) {
    if (ClearsRows(mapping.load_mode)) cleared.insert(mapping.target);
  }
  std::vector<TargetTableInspection> inspections;
  for (const TableMapping& mapping : mappings) {
    const std::string name = MakeEntityName(mapping.target);
    TargetTableInspection& inspection = inspections.emplace_back();
    inspection.owner = FindOtherOwner(name, *metadata, pipeline);
    inspection.diagnostics = ValidateTableOptions(mapping);
    inspection.plan = MakeTablePlan(mapping, MakeSnapshotSchema(mapping));
    if (const TableMetadata* table = metadata->FindTable(name))
      InspectExistingTable(mapping, *table, cleared.contains(mapping.target), inspection);
  }
  FindForeignFiles(mappings, client, inspections);
  return inspections;
}

std::string FindOtherOwner(const std::string& entity, const LakeMetadata& metadata,
                           const std::string& pipeline) {
  for (const auto& [name, stored] : metadata.pipelines) {
    if (name == pipeline || IsCopyRecord(name)) continue;
    for (const auto& [id, table] : stored.tables) {
      if (table.entity == entity) return name;
    }
  }
  return {};
}

}  // namespace tailrace::lake
