#pragma once

#include "odbc/vendor.h"

namespace tailrace::teradata {

const odbc::Vendor& GetVendor();

}  // namespace tailrace::teradata
