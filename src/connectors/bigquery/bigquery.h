#pragma once

#include <string>

#include "warehouse/warehouse.h"

namespace tailrace::bigquery {

// Sends no request. Throws a usage Error if the URL `text` is malformed.
warehouse::WarehouseFactory MakeFactory(const std::string& text);

// Throws a usage Error if cycles of `interval` would exhaust the daily quota of load jobs.
void CheckInterval(Duration interval);

std::unique_ptr<warehouse::Dialect> CreateDialect(const std::string& project);

}  // namespace tailrace::bigquery
