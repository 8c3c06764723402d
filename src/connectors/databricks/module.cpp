#include "connectors/databricks/databricks.h"
#include "warehouse/target.h"

namespace tailrace::databricks {

extern "C" const ConnectorModule tailrace_databricks_module{TAILRACE_VERSION,
                                                            warehouse::MakeEndpoint<MakeFactory>};

}  // namespace tailrace::databricks
