#include <functional>

#include "connectors/lake/lake.h"
#include "model/spi/connector_module.h"

namespace tailrace::lake {
namespace {

static_assert(FileOptions::kFileSizeLimitBytes <= stores::kMaxObjectBytes);

EndpointFactories MakeEndpoint(const EndpointRequest& request) {
  const stores::Location location = stores::ParseLocation(request.text).value();
  const size_t memory_limit_bytes = request.memory_limit_bytes;
  return {.source = std::bind_front(OpenSource, location, memory_limit_bytes),
          .target = [location, files = request.files, memory_limit_bytes](
                        const StateStoreOptions& store, const Context& context) {
            return OpenTarget(location, {store.pipeline, files, memory_limit_bytes}, context);
          }};
}

}  // namespace

extern "C" const ConnectorModule tailrace_lake_module{TAILRACE_VERSION, MakeEndpoint};

}  // namespace tailrace::lake
