#include "connectors/oracle/oracle.h"
#include "odbc/odbc.h"

namespace tailrace::oracle {

extern "C" const ConnectorModule tailrace_oracle_module = odbc::kVendorModule<GetVendor>;

}  // namespace tailrace::oracle
