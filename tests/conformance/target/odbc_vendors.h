#pragma once

#include <string>

#include "odbc/url.h"

namespace tailrace::test {

// Accepts the schemes of the product's ODBC vendors, and those of the two test vendors.
odbc::Url ParseOdbcUrl(const std::string& url);

}  // namespace tailrace::test
