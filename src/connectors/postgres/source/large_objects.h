#pragma once

#include <span>
#include <string>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/source/visibility.h"
#include "model/change/batch.h"
#include "model/spi/table_reader.h"
#include "model/state/pipeline_state.h"

// Large objects are neither copied nor logged, so an oid that names one would be a dangling
// reference in the target. These checks do nothing under --allow dangling-large-objects.
namespace tailrace::postgres {

// Returns a diagnostic for each oid or oid[] column of `table` that references a large object.
// `rows` is the table's name and an optional WHERE clause, as they follow FROM.
Diagnostics FindLargeObjectReferences(Connection& connection, const TableSchema& table,
                                      const std::string& rows);

// Calls FindLargeObjectReferences() for the rows of `scan`. `connection` must not be in a
// transaction.
Diagnostics CheckScanForLargeObjects(Connection& connection, const ScanRequest& scan);

// Throws ErrorKind::kTable if the new row of one of `changes` references a large object.
void CheckLargeObjectReferences(Connection& connection, std::span<const TableState> tables,
                                std::span<const Change> changes,
                                const RecentTransactions& transactions);

// Returns whether the checks apply to any column of `table`.
bool HasOidColumns(const TableSchema& table);

}  // namespace tailrace::postgres
