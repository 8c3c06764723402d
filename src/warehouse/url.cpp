#include "warehouse/url.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "common/strings.h"
#include "common/uri.h"
#include "io/http_client.h"

namespace tailrace::warehouse {

Error UrlSyntax::MakeError(std::string_view reason, const std::string& hint) const {
  return {ErrorKind::kUsage,
          Diagnostic{.message = fmt::format("the {} URL {}", scheme, reason),
                     .hint = hint.empty() ? fmt::format("write it as {}{}", scheme, usage) : hint}};
}

Url::Url(const std::string& text, const UrlSyntax& syntax) {
  const auto decode = [&](std::string_view component) {
    if (std::optional<std::string> decoded = PercentDecode(component)) return *std::move(decoded);
    throw syntax.MakeError("has a % that encodes no character", "write a percent sign as %25");
  };
  const Uri uri = Uri::Split(text);
  if (uri.authority.empty() && uri.path.empty()) throw syntax.MakeError("is empty");
  if (uri.location.contains(':')) {
    throw syntax.MakeError("has a password or a port in it",
                           fmt::format("give credentials by {}, and another server by "
                                       "?endpoint=https://HOST:PORT",
                                       syntax.secrets));
  }
  if (uri.user && !syntax.has_user) throw syntax.MakeError("has a user in it");
  user = decode(uri.user.value_or(""));
  if (syntax.has_user && user.empty()) throw syntax.MakeError("names no user");
  host = decode(uri.host);
  for (const std::string& part : Split(absl::StripSuffix(uri.path, "/"), '/'))
    path.push_back(decode(part));
  if (host.empty() || path.size() != syntax.path_parts || std::ranges::contains(path, ""))
    throw syntax.MakeError("has too few or too many path components");
  display = fmt::format("{}{}", syntax.scheme, uri.location);

  for (const auto& [name, value] : uri.parameters) {
    if (name == "endpoint") {
      endpoint = io::ValidateEndpoint(decode(value.value_or("")), "the URL's endpoint");
    } else if (std::ranges::contains(syntax.options, name)) {
      options_[name] = decode(value.value_or(""));
    } else if (!name.empty() || value) {
      throw syntax.MakeError(
          fmt::format("has an option other than {} and endpoint", Join(syntax.options)),
          fmt::format("remove it; credentials do not go in the URL, but in {}", syntax.secrets));
    }
  }
}

std::string Url::GetOption(const std::string& name) const {
  const auto found = options_.find(name);
  return found != options_.end() ? found->second : "";
}

}  // namespace tailrace::warehouse
