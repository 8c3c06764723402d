#pragma once

#include "connectors/mysql/binlog/captured_tables.h"
#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/identifier_comparator.h"
#include "model/change/batch.h"

namespace tailrace::mysql {

// Decodes a statement in the binlog. Replicates TRUNCATE, and skips DDL that a table's
// SchemaHistory already covers.
void DecodeQuery(const Event& event, CapturedTables& tables, const IdentifierComparator& comparator,
                 Connection& connection, Batch& batch);

}  // namespace tailrace::mysql
