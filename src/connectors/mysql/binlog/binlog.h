#pragma once

#include <memory>

#include "connectors/mysql/catalog.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// `storage` has each table's latest TableSchema::storage_fingerprint. The reference arguments must
// outlive the result.
std::unique_ptr<ChangeLog> OpenBinlog(Connection& connection, const Catalog& catalog,
                                      const std::map<TableName, std::string>& storage,
                                      Subscription subscription);

}  // namespace tailrace::mysql
