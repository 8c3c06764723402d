#include "connectors/kafka/kafka.h"

namespace tailrace::kafka {
namespace {

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  return request.is_target ? MakeTargetEndpoint({request.text, Url::Side::kTarget})
                           : MakeSourceEndpoint({request.text, Url::Side::kSource});
}

}  // namespace

extern "C" const ConnectorModule tailrace_kafka_module{TAILRACE_VERSION, MakeEndpoint};

}  // namespace tailrace::kafka
