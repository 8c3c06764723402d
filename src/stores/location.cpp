#include "stores/location.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/strings.h"
#include "common/uri.h"
#include "stores/cloud_store.h"

namespace tailrace::stores {
namespace {

struct CloudProvider {
  std::string_view scheme;
  const char* url_syntax;
  const char* credential_variables;
  std::shared_ptr<Bucket> (*open)(const BucketConfig&);

  // No message quotes the URL, which may contain a secret.
  [[nodiscard]] Error MakeUrlError(std::string_view reason, const std::string& hint = "") const {
    return {ErrorKind::kUsage,
            Diagnostic{
                .message = fmt::format("the {} URL {}", scheme, reason),
                .hint = hint.empty() ? fmt::format("write it as {}{}", scheme, url_syntax) : hint}};
  }
};

constexpr std::array kCloudProviders = {
    CloudProvider{"s3://", "BUCKET/PREFIX", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", OpenS3},
    CloudProvider{"gs://", "BUCKET/PREFIX", "GOOGLE_APPLICATION_CREDENTIALS", OpenGcs},
    CloudProvider{"abfss://", "CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX",
                  "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN", OpenAzure},
};

bool IsPlainName(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  });
}

void ReadAuthority(const CloudProvider& provider, const Uri& uri, BucketConfig& config) {
  const bool azure = provider.open == OpenAzure;
  if (uri.authority.contains(':') || (uri.user && !azure)) {
    throw provider.MakeUrlError(
        "has credentials or a port in it",
        fmt::format("set {} for credentials, and add ?endpoint=https://HOST:PORT for "
                    "another server",
                    provider.credential_variables));
  }
  config.bucket = uri.user.value_or(uri.authority);
  if (!IsPlainName(config.bucket))
    throw provider.MakeUrlError(azure ? "names no valid container" : "names no valid bucket");
  if (!azure) return;
  if (uri.user) config.host = Lowercase(uri.host);
  const std::vector<std::string> labels = Split(config.host, '.');
  if (!IsPlainName(config.host) || labels.size() < 3 || labels[1] != "dfs")
    throw provider.MakeUrlError("names no valid account");
}

void ReadOptions(const CloudProvider& provider, const Uri& uri, BucketConfig& config) {
  const bool s3 = provider.open == OpenS3;
  for (const auto& [name, given_value] : uri.parameters) {
    const std::string value = given_value.value_or("");
    const auto parse_count = [&] {
      const std::optional<int> number = ToNumber<int>(value);
      if (number && *number > 0) return *number;
      throw provider.MakeUrlError("has a bad value for " + name, "give a whole number above 0");
    };
    if (name == "endpoint") {
      config.endpoint = io::ValidateEndpoint(value, "the URL's endpoint");
    } else if (name == "region" && s3) {
      if (!IsPlainName(value))
        throw provider.MakeUrlError("has a bad region", "give one such as eu-west-1");
      config.region = value;
    } else if (name == "attempts") {
      config.max_attempts = parse_count();
    } else if (name == "timeout") {
      config.timeout = std::chrono::seconds(parse_count());
    } else {
      throw provider.MakeUrlError(
          fmt::format("has an option other than endpoint, {}attempts and timeout",
                      s3 ? "region, " : ""),
          fmt::format("remove it; credentials do not go in the URL, but in {}",
                      provider.credential_variables));
    }
  }
}

Location ParseCloudLocation(const CloudProvider& provider, const Uri& uri) {
  BucketConfig config;
  ReadOptions(provider, uri, config);
  ReadAuthority(provider, uri, config);

  // Like the providers' own tools, this does not percent-decode the prefix.
  config.prefix = uri.path.empty() || uri.path.ends_with('/') ? uri.path : uri.path + '/';
  for (const char* invalid_segment : {"//", "/./", "/../"}) {
    if (('/' + config.prefix).contains(invalid_segment))
      throw provider.MakeUrlError(fmt::format("has {} in its prefix", invalid_segment));
  }
  if (!IsUtf8(config.prefix)) throw provider.MakeUrlError("has a prefix that is not UTF-8");

  config.display = fmt::format("{}{}{}{}/{}", provider.scheme, config.bucket,
                               config.host.empty() ? "" : "@", config.host, config.prefix);
  // One root may be reached through several endpoints.
  return {.display = config.display,
          .instance = config.display,
          .open = [open = provider.open, config](const Context& context) {
            return OpenCloudStore(open(config), config, context);
          }};
}

}  // namespace

std::optional<Location> ParseLocation(const std::string& text) {
  for (const CloudProvider& provider : kCloudProviders) {
    if (text.starts_with(provider.scheme)) return ParseCloudLocation(provider, Uri::Split(text));
  }
  if (text.ends_with('/') && !text.contains("://")) return MakeLocalLocation(text);
  return std::nullopt;
}

}  // namespace tailrace::stores
