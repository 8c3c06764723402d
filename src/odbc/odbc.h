#pragma once

#include <functional>
#include <memory>

#include "model/spi/connector_module.h"
#include "odbc/url.h"

// The source and the target for any database that has a Vendor.
namespace tailrace::odbc {

// Queries the server's properties, and throws unless edge-case values survive a round trip, since a
// misconfigured driver may alter them silently. The result contains display names.
ServerInfo VerifyValueRoundTrip(Connection& connection);

// If `accepts_locks` is true, reads that block the database's writers are allowed.
std::unique_ptr<Source> OpenSource(const Url& url, bool accepts_locks, const Context& context);
std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context);

// The module of the database that `GetVendor` describes.
template <const Vendor& (*GetVendor)()>
constexpr ConnectorModule kVendorModule{
    .version = TAILRACE_VERSION,
    .make_endpoint = [](const EndpointRequest& request) -> EndpointFactories {
      const Url url(request.text, GetVendor());
      return {std::bind_front(OpenSource, url, request.accepts_locks),
              std::bind_front(OpenTarget, url)};
    },
    .format_url = [](const std::string& url) { return Url(url, GetVendor()).ToDisplayString(); }};

}  // namespace tailrace::odbc
