#pragma once

#include <string>

#include "connectors/lake/metadata.h"
#include "model/spi/target.h"

namespace tailrace::lake {

// Schema compatibility between a source table and its existing lake table.

// Returns the schema of a new snapshot.
FileSchema MakeSnapshotSchema(const TableMapping& mapping);
// Returns why rows with the `requested` schema cannot be added to the table, or an empty string.
std::string FindSchemaMismatch(const FileSchema& requested, const TableMetadata& table_metadata);
// Returns why the partition directories of the table's files would override a column of
// `file_schema` for readers, or an empty string.
std::string FindDirectoryKeyConflict(const FileSchema& file_schema,
                                     const TableMetadata& table_metadata);
// Returns why the schema change requires a new snapshot, or an empty string if older files stay
// valid.
std::string GetReloadReason(const TableMapping& mapping, const TableMetadata& table_metadata);
// Applies a schema change that needs no reload. Returns true if the schema changed.
bool ApplySchemaChange(const TableMapping& mapping, TableMetadata& table_metadata);

}  // namespace tailrace::lake
