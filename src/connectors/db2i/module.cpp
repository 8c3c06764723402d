#include "connectors/db2i/db2i.h"
#include "odbc/odbc.h"

namespace tailrace::db2i {

extern "C" const ConnectorModule tailrace_db2i_module = odbc::kVendorModule<GetVendor>;

}  // namespace tailrace::db2i
