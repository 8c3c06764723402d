#include "connectors/databricks/credentials.h"

#include <absl/strings/escaping.h>

#include "common/environment_variables.h"
#include "common/strings.h"
#include "io/rest_client.h"
#include "model/change/batch.h"

namespace tailrace::databricks {

std::function<std::string(bool renew)> MakeAuthenticator(const std::string& base_url,
                                                         const Context& context) {
  if (const std::string token = GetEnvironmentVariable({"DATABRICKS_TOKEN"}); !token.empty())
    return [token](bool /*renew*/) { return "Authorization: Bearer " + token; };
  const std::string id = GetEnvironmentVariable({"DATABRICKS_CLIENT_ID"});
  const std::string secret = GetEnvironmentVariable({"DATABRICKS_CLIENT_SECRET"});
  if (id.empty() || secret.empty())
    ThrowIfAnyError({{.message = "there are no credentials for Databricks",
                      .hint = kCredentialsHint,
                      .code = ErrorCode::kAuthentication}});
  const auto basic = [header = "Authorization: Basic " + absl::Base64Escape(id + ":" + secret)](
                         bool /*renew*/) { return header; };
  return [issuer = std::make_shared<warehouse::RestClient>(
              warehouse::RestClient::Service{"Databricks", base_url, basic, kCredentialsHint},
              context),
          token = std::string(), refresh_time = WallTime()](bool renew) mutable {
    if (renew || GetWallTime() >= refresh_time) {
      const Json response = issuer->ParseJsonResponse(
          issuer->Send({.method = "POST",
                        .url = "/oidc/v1/token",
                        .body = "grant_type=client_credentials&scope=all-apis"}));
      token = warehouse::GetJsonText(response, "/access_token");
      const int lifetime_seconds =
          ToNumber<int>(warehouse::GetJsonText(response, "/expires_in")).value_or(0);
      refresh_time = GetWallTime() + std::chrono::seconds(lifetime_seconds * 3 / 4);
    }
    return "Authorization: Bearer " + token;
  };
}

}  // namespace tailrace::databricks
