#pragma once

#include "odbc/dialect.h"
#include "odbc/vendor.h"

namespace tailrace::db2i {

const odbc::Vendor& GetVendor();

std::unique_ptr<odbc::Dialect> CreateDialect();
std::unique_ptr<odbc::TypeMap> CreateTypeMap();

}  // namespace tailrace::db2i
