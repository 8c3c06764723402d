#pragma once

#include "odbc/dialect.h"
#include "odbc/vendor.h"

namespace tailrace::sqlserver {

// A binary collation. Like all SQL Server collations, it ignores trailing spaces.
inline constexpr const char* kExactCollation = "Latin1_General_100_BIN2";

const odbc::Vendor& GetVendor();

std::unique_ptr<odbc::Dialect> CreateDialect();
std::unique_ptr<odbc::TypeMap> CreateTypeMap();

// Returns a loader that uses FreeTDS's bcp API, or null for another driver. `connection` and
// `dialect` must outlive the loader.
odbc::BulkLoader CreateBcpLoader(odbc::Connection& connection, const odbc::Dialect& dialect);

}  // namespace tailrace::sqlserver
