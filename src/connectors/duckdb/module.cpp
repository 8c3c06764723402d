#include <functional>

#include "connectors/duckdb/duckdb.h"
#include "model/spi/connector_module.h"

namespace tailrace::duckdb {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  return {std::bind_front(OpenSource, request.text), std::bind_front(OpenTarget, request.text)};
}

}  // namespace

extern "C" const ConnectorModule tailrace_duckdb_module{TAILRACE_VERSION, MakeEndpoint};

}  // namespace tailrace::duckdb
