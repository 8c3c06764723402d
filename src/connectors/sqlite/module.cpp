#include <functional>

#include "connectors/sqlite/sqlite.h"
#include "model/spi/connector_module.h"

namespace tailrace::sqlite {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  return {std::bind_front(OpenSource, request.text), std::bind_front(OpenTarget, request.text)};
}

}  // namespace

extern "C" const ConnectorModule tailrace_sqlite_module{TAILRACE_VERSION, MakeEndpoint};

}  // namespace tailrace::sqlite
