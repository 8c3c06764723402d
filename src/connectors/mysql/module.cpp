#include <functional>

#include "common/localhost.h"
#include "connectors/mysql/mysql.h"
#include "model/spi/connector_module.h"

namespace tailrace::mysql {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  const Url url(request.text);
  return {.source = std::bind_front(OpenSource, url),
          .target = std::bind_front(OpenTarget, url),
          .is_remote = url.socket.empty() && !IsLocalHost(url.host)};
}

std::string FormatUrl(const std::string& url) { return Url(url).ToDisplayString(); }

}  // namespace

extern "C" const ConnectorModule tailrace_mysql_module{TAILRACE_VERSION, MakeEndpoint, FormatUrl};

}  // namespace tailrace::mysql
