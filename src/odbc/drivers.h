#pragma once

#include <string>

#include "common/error.h"
#include "odbc/handle.h"
#include "odbc/url.h"

namespace tailrace::odbc {

// Returns the name or the library path of the driver that `url` selects.
std::string FindDriver(const Url& url, const Handle& environment);

// Returns an Error whose hint says which driver to install.
Error MakeMissingDriverError(const Url& url, const Handle& environment, const std::string& reason);

}  // namespace tailrace::odbc
