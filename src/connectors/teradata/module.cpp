#include "connectors/teradata/teradata.h"
#include "odbc/odbc.h"

namespace tailrace::teradata {

extern "C" const ConnectorModule tailrace_teradata_module = odbc::kVendorModule<GetVendor>;

}  // namespace tailrace::teradata
