#pragma once

#include "connectors/mysql/catalog.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// Converts a table or view to a SourceTable. Queries `connection` for character sets that are not
// cached yet.
SourceTable MakeSourceTable(const Relation& relation, Connection& connection);

// Adds the referential actions of `relation`, which the server does not log, to `schema`.
void AddCascades(const Relation& relation, const Catalog& catalog, TableSchema& schema);

// Sets `source_expression` for the generated columns that change without the log showing it:
// through a cascade, or because the server's images are minimal.
void AddSourceExpressions(const Relation& relation, bool minimal, TableSchema& schema);

// Reports the cascades of `schema` that cannot be applied on the target.
Diagnostics CheckCascades(const TableSchema& schema, const Catalog& catalog);

// See TableSchema::storage_fingerprint.
std::string MakeStorageFingerprint(const Relation& relation, const TableSchema& schema);

// Sets `cell` to the column's current default. Returns false if the query fails or the table is
// empty, since DEFAULT() needs a row.
bool ReadDefault(Connection& connection, const TableName& table, const Column& column,
                 std::optional<std::string>& cell);

// Reports missing SELECT privileges on the columns of `schema`.
Diagnostics CheckSelectPrivileges(const Relation& relation, const TableSchema& schema);

}  // namespace tailrace::mysql
