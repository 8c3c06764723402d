#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "connectors/postgres/source/catalog.h"
#include "connectors/postgres/source/visibility.h"
#include "model/spi/source.h"

// Logical decoding emits nothing when a partition is attached, detached, dropped or truncated, when
// ALTER TABLE rewrites values, when an enum label is renamed, or when a table temporarily leaves
// the publication. A storage fingerprint, stored with each table's schema, detects these
// afterwards.
namespace tailrace::postgres {

// See TableSchema::storage_fingerprint.
std::string MakeStorageFingerprint(const Relation& table, const Catalog& catalog);

// Returns the table's oid, followed by the oids of the leaves in its fingerprint, which may include
// the table itself.
std::vector<Oid> ListFingerprintedRelations(const TableSchema& table);

// Whether the fingerprint lists both the table and inheritance children as leaves.
bool HasFoldedChildren(const TableSchema& table);
// Returns a fingerprint with only the leaves' oids, for a table that is read without a publication.
std::string MakeRelationsFingerprint(const Relation& table);

// Anomalies that a reader has found in the stream, by table id.
struct StreamAnomalies {
  std::map<std::string, std::set<Oid>> unknown_partitions;  // Changed, but not in the fingerprint.
  // Why rows could not be decoded with the table's schema.
  std::map<std::string, std::string> schema_mismatches;
  // Enum labels that are not in the schema.
  std::map<std::string, std::set<std::string>> unknown_labels;
  RecentTransactions transactions;
};

// Ignores `schema_mismatches`, which a schema change may still explain.
LogContinuity DetectGaps(const TableSchema& stored, const Relation& table, const Catalog& catalog,
                         const StreamAnomalies& anomalies, Connection& connection);

// See ChangeLog::TraceSchemaChanges(). A column's attnum never changes, and ALTER TABLE changes no
// value without a new relfilenode, so the catalog determines everything except `until`.
SchemaEvolution ComputeSchemaEvolution(const TableSchema& stored, const TableSchema& current,
                                       const Relation& table);

}  // namespace tailrace::postgres
