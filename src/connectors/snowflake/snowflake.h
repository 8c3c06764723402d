#pragma once

#include <string>

#include "warehouse/warehouse.h"

namespace tailrace::snowflake {

// Sends no request. Throws a usage Error if the URL `text` is malformed.
warehouse::WarehouseFactory MakeFactory(const std::string& text);

std::unique_ptr<warehouse::Dialect> CreateDialect();

// A name that needs no quotes in other databases is stored in uppercase, so that it needs none in
// Snowflake. These convert a name to and from the form in which the catalog stores it.
std::string ToCatalogName(std::string_view name);
std::string ToDisplayName(const std::string& name);

}  // namespace tailrace::snowflake
