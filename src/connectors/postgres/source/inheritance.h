#pragma once

#include <span>
#include <string>

#include "connectors/postgres/source/catalog.h"
#include "model/spi/source.h"

// Table inheritance. A child that is neither selected nor excluded is folded into its selected
// parent: its rows are read, published and decoded as the parent's.
namespace tailrace::postgres {

// Sets Relation::folded_children. `choices` has one entry for each of `tables`.
void FoldChildren(Catalog& catalog, std::span<const SourceTable> tables,
                  std::span<const TableChoice> choices);

// Returns why the changes of the table's folded children cannot be streamed as the table's.
Diagnostics CheckFoldedChildren(const Relation& table, const Catalog& catalog);

// Returns a SQL condition for the rows of the table and its folded children, or an empty string if
// it has no such children.
std::string BuildFoldCondition(const TableSchema& table);

// Marks the key of a table with folded children as one that the source does not enforce.
void MarkKeyUnenforced(TableSchema& table);
// Makes the table a multiset of rows.
void RemoveKeys(TableSchema& table);
// Removes an unenforced key if two rows have the same value in it.
void RemoveDuplicatedKey(Connection& connection, const Relation& relation, TableSchema& table);

// Whether the relation is a chunk of a TimescaleDB hypertable, or one of that extension's own
// tables.
bool IsTimescaleInternal(const Relation& table);

}  // namespace tailrace::postgres
