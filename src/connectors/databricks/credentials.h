#pragma once

#include <functional>
#include <string>

#include "common/context.h"

namespace tailrace::databricks {

// Returns the authenticator for RestClient::Service: a personal access token if set, and otherwise
// OAuth for a service principal. `context` must outlive the result.
std::function<std::string(bool renew)> MakeAuthenticator(const std::string& base_url,
                                                         const Context& context);
inline constexpr const char* kCredentialsHint =
    "set DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET, for a principal "
    "that may use the warehouse, the schema and the volume";

}  // namespace tailrace::databricks
