#include "connectors/bigquery/credentials.h"

// The SDK's public header for tokens is in a library that conda-forge does not have.
#include <google/cloud/internal/unified_rest_credentials.h>

#include "common/error.h"

namespace tailrace::bigquery {

std::function<std::string(bool renew)> MakeDefaultAuthenticator() {
  namespace cloud = google::cloud;
  return [credentials =
              std::shared_ptr<cloud::oauth2_internal::Credentials>()](bool renew) mutable {
    if (!credentials || renew)
      credentials = cloud::rest_internal::MapCredentials(*cloud::MakeGoogleDefaultCredentials());
    const auto token = credentials->GetToken(std::chrono::system_clock::now());
    if (token) return "Authorization: Bearer " + token->token;
    const cloud::StatusCode code = token.status().code();
    const bool is_transient =
        code == cloud::StatusCode::kUnavailable || code == cloud::StatusCode::kResourceExhausted ||
        code == cloud::StatusCode::kInternal || code == cloud::StatusCode::kDeadlineExceeded;
    // Omits the SDK's message, which may quote the key file or the token response.
    throw Error(is_transient ? ErrorKind::kTransient : ErrorKind::kFatal,
                {.message = "cannot obtain a token from Google's credentials: " +
                            cloud::StatusCodeToString(code),
                 .hint = kCredentialsHint,
                 .code = ErrorCode::kAuthentication});
  };
}

}  // namespace tailrace::bigquery
