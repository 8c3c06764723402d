#include "connectors/snowflake/snowflake.h"
#include "warehouse/target.h"

namespace tailrace::snowflake {

extern "C" const ConnectorModule tailrace_snowflake_module{TAILRACE_VERSION,
                                                           warehouse::MakeEndpoint<MakeFactory>};

}  // namespace tailrace::snowflake
