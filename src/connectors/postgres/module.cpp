#include <functional>

#include "connectors/postgres/postgres.h"
#include "model/spi/connector_module.h"

namespace tailrace::postgres {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  const Url url(request.text);
  return {.source = std::bind_front(OpenSource, url),
          .target = std::bind_front(OpenTarget, url),
          .is_remote = !url.local()};
}

std::string FormatUrl(const std::string& url) { return Url(url).display(); }

}  // namespace

extern "C" const ConnectorModule tailrace_postgres_module{TAILRACE_VERSION, MakeEndpoint,
                                                          FormatUrl};

}  // namespace tailrace::postgres
