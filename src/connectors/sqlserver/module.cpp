#include "connectors/sqlserver/sqlserver.h"
#include "odbc/odbc.h"

namespace tailrace::sqlserver {

extern "C" const ConnectorModule tailrace_sqlserver_module = odbc::kVendorModule<GetVendor>;

}  // namespace tailrace::sqlserver
