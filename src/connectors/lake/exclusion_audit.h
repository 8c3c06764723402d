#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "connectors/lake/transaction.h"
#include "model/spi/target.h"

// Finds and removes data files that contain a column that is now excluded.
namespace tailrace::lake {

// By entity name: the audited snapshot, and its new TableMetadata::audited_filter.
using AuditResults = std::map<std::string, std::pair<int64_t, std::string>>;

// Returns the table's last snapshot whose files contain a column that `filter` excludes, or 0.
int64_t FindLastSnapshotToExpire(const TableMetadata& table_metadata, const ColumnFilter& filter,
                                 const LakeClient& client);

// Removes the files of the snapshots that the metadata marks as expired. Call outside a
// transaction. After a crash, the next call completes the removal.
void RemoveExpiredSnapshots(LakeClient& client, LakeTransaction& transaction,
                            const Context& context);

// Reports files with excluded columns for tables that get no new snapshot to expire those files.
// Adds the findings to each table's plan, and does not write to the lake.
void AuditExclusions(std::span<const TableMapping> mappings,
                     std::span<TargetTableInspection> inspections, const LakeClient& client,
                     AuditResults& results);

}  // namespace tailrace::lake
