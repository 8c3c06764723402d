#pragma once

#include <functional>
#include <string>

namespace tailrace::bigquery {

inline constexpr const char* kCredentialsHint =
    "set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login, for an "
    "identity with the roles BigQuery Job User and BigQuery Data Editor";

// Returns the authenticator for RestClient::Service. It uses Google's application default
// credentials, and refreshes the token before it expires.
std::function<std::string(bool renew)> MakeDefaultAuthenticator();

}  // namespace tailrace::bigquery
