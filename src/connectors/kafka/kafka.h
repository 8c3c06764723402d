#pragma once

#include "connectors/kafka/url.h"
#include "model/spi/connector_module.h"

// These functions do not connect. They throw a usage Error for an invalid prefix or setting.
namespace tailrace::kafka {

EndpointFactories MakeSourceEndpoint(const Url& url);
// All targets of one endpoint share an owner token: after another process takes the pipeline lock,
// none reacquires it.
EndpointFactories MakeTargetEndpoint(const Url& url);

}  // namespace tailrace::kafka
