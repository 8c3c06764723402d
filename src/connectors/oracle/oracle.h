#pragma once

#include "odbc/dialect.h"
#include "odbc/vendor.h"

namespace tailrace::oracle {

const odbc::Vendor& GetVendor();

// `charset` is the database's NLS_CHARACTERSET.
std::unique_ptr<odbc::Dialect> CreateDialect(const std::string& charset);
std::unique_ptr<odbc::TypeMap> CreateTypeMap(const std::string& charset);

}  // namespace tailrace::oracle
