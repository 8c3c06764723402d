#include "connectors/bigquery/bigquery.h"
#include "warehouse/target.h"

namespace tailrace::bigquery {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  EndpointFactories factories = warehouse::MakeEndpoint<MakeFactory>(request);
  if (request.cycle_interval) CheckInterval(*request.cycle_interval);
  return factories;
}

}  // namespace

extern "C" const ConnectorModule tailrace_bigquery_module{TAILRACE_VERSION, MakeEndpoint};

}  // namespace tailrace::bigquery
