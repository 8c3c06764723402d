#pragma once

#include <span>

#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/catalog.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// See ChangeLog::TraceSchemaChanges(). `operations` is all DDL between `stored` and `current`. The
// result's `until` is not set.
SchemaEvolution ComputeSchemaEvolution(const TableSchema& stored, const TableSchema& current,
                                       const Relation& relation,
                                       std::span<const DdlOperation> operations,
                                       Connection& connection);

}  // namespace tailrace::mysql
