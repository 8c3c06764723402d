#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/source/catalog.h"
#include "model/spi/source.h"

// Derives a replicated table's schema, key and preflight errors from the catalog.
namespace tailrace::postgres {

SourceTable DescribeTable(const Relation& table, const Catalog& catalog,
                          const Subscription& subscription);

// See Source::List().
SourceTable MakeSourceTable(const Relation& table);
// Reports what prevents this user from reading all rows of `table`.
Diagnostics CheckSelectPrivileges(const Relation& table, const TableSchema& schema);

// Returns the leaves of `table` on which --fix-source would set REPLICA IDENTITY FULL.
std::vector<const Relation*> ListRelationsToAlter(const Relation& table, const TableSchema& schema,
                                                  const Subscription& subscription);

std::string BuildFullIdentitySql(const Relation* relation);

// Returns the relations that tailrace's publication must list for `table`. A new partition inherits
// a primary key but not REPLICA IDENTITY FULL, so its updates would fail if it were published
// through its parent.
std::vector<const Relation*> ListRelationsToPublish(const Relation& table,
                                                    const TableSchema& schema);

// Whether the server rejects updates and deletes on `leaf` while it is published.
bool IsUnwritableIfPublished(const Relation& leaf, const Relation& table, const Catalog& catalog,
                             int server_version);

Diagnostics CheckReplicatedTable(const Relation& table, const TableSchema& schema,
                                 const Catalog& catalog, const Subscription& subscription,
                                 int server_version);

}  // namespace tailrace::postgres
