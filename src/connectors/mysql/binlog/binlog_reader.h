#pragma once

#include <memory>
#include <optional>
#include <span>

#include "connectors/mysql/binlog/captured_tables.h"
#include "connectors/mysql/catalog.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// See ChangeLog::Read(). The reader queries `connection` for values that the binlog omits. The
// reference arguments must outlive it.
std::unique_ptr<ChangeLogReader> OpenLogReader(Connection& connection, const Catalog& catalog,
                                               std::span<const TableState> tables,
                                               const BinlogPosition& from,
                                               std::optional<BinlogPosition> until,
                                               ContinuityErrors& continuity_errors,
                                               const DatabaseIds& target_database_ids);

}  // namespace tailrace::mysql
