#pragma once

#include <string>

#include "warehouse/warehouse.h"

namespace tailrace::databricks {

// The end of the options clause of every table that tailrace creates.
inline constexpr const char* kLastProperty = "'delta.feature.timestampNtz' = 'supported')";

// Sends no request. Throws a usage Error if the URL `text` is malformed.
warehouse::WarehouseFactory MakeFactory(const std::string& text);

std::unique_ptr<warehouse::Dialect> CreateDialect(const std::string& catalog);

}  // namespace tailrace::databricks
