#include "connectors/lake/schema_compatibility.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::lake {
namespace {

FileSchema MakeAlteredSchema(const TableMapping& mapping, const TableMetadata& table_metadata) {
  FileSchema file_schema = MakeSnapshotSchema(mapping);
  const SchemaChange& schema_change = *mapping.schema_change;
  for (Field& field : file_schema.columns) {
    // Older rows have NULL in the column until the backfill changes arrive.
    const Field* old = table_metadata.file_schema.Find(field.name);
    field.nullable = field.nullable || old == nullptr || old->nullable;
  }
  const bool always_keyed = !file_schema.key.empty() &&
                            std::ranges::none_of(file_schema.key, [&](const std::string& name) {
                              return file_schema.Find(name)->nullable;
                            });
  for (Field old : table_metadata.file_schema.columns) {
    // Without a key, all columns identify a row, and new changes no longer include this column.
    const bool kept = schema_change.keeps_columns || !schema_change.before->HasColumn(old.name);
    if (!kept || !always_keyed || file_schema.Find(old.name) != nullptr) continue;
    old.nullable = true;
    file_schema.columns.push_back(old);
  }
  return file_schema;
}

std::string DescribeLayoutMismatch(const FileSchema& requested, const FileSchema& existing) {
  if (requested.format != existing.format) return "existing files have a different --format";
  if (requested.loaded_at != existing.loaded_at)
    return "existing files have a different --loaded-at";
  return requested.key != existing.key ? "existing files have a different key" : "";
}

std::string DescribeTypeMismatch(const Field& requested, const Field& existing) {
  return fmt::format("existing files have column {} as {}, not as {}", requested.name,
                     existing.type.native, requested.type.native);
}

}  // namespace

FileSchema MakeSnapshotSchema(const TableMapping& mapping) {
  return ToFileSchema(mapping.merged_schema ? *mapping.merged_schema : *mapping.schema);
}

std::string FindSchemaMismatch(const FileSchema& requested, const TableMetadata& table_metadata) {
  const FileSchema& existing = table_metadata.file_schema;
  for (const Field& field : requested.columns) {
    const Field* existing_field = existing.Find(field.name);
    if (existing_field == nullptr) return "existing files are missing column " + field.name;
    if (!existing_field->IsStorageCompatible(field) ||
        GetTypeCompatibility(field.type, existing_field->type) != TypeCompatibility::kAssignable)
      return DescribeTypeMismatch(field, *existing_field);
    if (field.nullable && !existing_field->nullable)
      return fmt::format("the lake's column {} cannot be NULL", field.name);
  }
  for (const Field& field : existing.columns) {
    if (requested.Find(field.name) == nullptr && (!field.nullable || existing.key.empty()))
      return "existing files also have column " + field.name;
  }
  return DescribeLayoutMismatch(requested, existing);
}

std::string FindDirectoryKeyConflict(const FileSchema& file_schema,
                                     const TableMetadata& table_metadata) {
  for (const Field& field : file_schema.columns) {
    if (table_metadata.last_file.contains("/" + Lowercase(field.name) + "="))
      return fmt::format("readers use the partition directory names as the values of column {}",
                         field.name);
  }
  return {};
}

std::string GetReloadReason(const TableMapping& mapping, const TableMetadata& table_metadata) {
  const SchemaChange& schema_change = *mapping.schema_change;
  const FileSchema requested = MakeAlteredSchema(mapping, table_metadata);
  for (const Column& column : mapping.schema->columns) {
    const std::string& name = column.name;
    const Field* existing_field = table_metadata.file_schema.Find(name);
    if (const auto origin = schema_change.previous_column_names.find(name);
        origin != schema_change.previous_column_names.end()) {
      if (origin->second != name || existing_field == nullptr)
        return fmt::format("existing files have column {} as {}", name, origin->second);
      if (!existing_field->IsStorageCompatible(*requested.Find(name)))
        return DescribeTypeMismatch(*requested.Find(name), *existing_field);
    } else if (existing_field != nullptr ||
               std::ranges::contains(table_metadata.dropped_columns, name)) {
      return "existing files have an earlier column " + name;
    } else if (!std::ranges::contains(schema_change.backfill_values,
                                      TextRowImage::value_type(name, std::nullopt))) {
      return fmt::format("existing files are missing the values that column {} has in older rows",
                         name);
    }
  }
  if (requested.GetOperationColumn() != table_metadata.file_schema.GetOperationColumn())
    return "existing files have the operation in column " +
           table_metadata.file_schema.GetOperationColumn();
  return DescribeLayoutMismatch(requested, table_metadata.file_schema);
}

bool ApplySchemaChange(const TableMapping& mapping, TableMetadata& table_metadata) {
  FileSchema file_schema = MakeAlteredSchema(mapping, table_metadata);
  if (file_schema == table_metadata.file_schema) return false;
  for (const Field& old : table_metadata.file_schema.columns) {
    if (file_schema.Find(old.name) == nullptr) table_metadata.dropped_columns.push_back(old.name);
  }
  table_metadata.file_schema = std::move(file_schema);
  ++table_metadata.schema_version;
  return true;
}

}  // namespace tailrace::lake
