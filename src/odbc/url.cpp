#include "odbc/url.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "common/uri.h"

namespace tailrace::odbc {
namespace {

bool HasKey(const ConnectionAttributes& keys, std::string_view name) {
  return std::ranges::any_of(
      keys, [&](const auto& key) { return absl::EqualsIgnoreCase(key.first, name); });
}

// Encloses `value` in braces if needed, so that it is parsed as a single attribute value.
std::string EscapeAttributeValue(const std::string& value) {
  if (value.find_first_of(";{}") == std::string::npos && !value.starts_with(' ') &&
      !value.ends_with(' '))
    return value;
  return "{" + absl::StrReplaceAll(value, {{"}", "}}"}}) + "}";
}

bool IsSecret(const std::string& key) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"pwd", "pass", "token", "secret", "key",
                                         "authenticationparameter"},
      [&](const char* word) { return absl::StrContainsIgnoreCase(key, word); });
}

}  // namespace

Url::Url(std::string_view text, const Vendor& url_vendor) : vendor(&url_vendor) {
  const auto make_error = [&](const std::string& reason) {
    return Error(
        ErrorKind::kUsage,
        {.message = fmt::format("the {}:// URL is malformed: {}", url_vendor.scheme, reason),
         .hint = fmt::format("write {}://USER:PASSWORD@HOST:PORT/{}?driver=NAME&KEY=VALUE; in a "
                             "password, write @ as %40, / as %2F, ? as %3F and % as %25",
                             url_vendor.scheme, url_vendor.database)});
  };
  const Uri parts = Uri::Decode(text, make_error);
  user = parts.user.value_or("");
  password = parts.password;
  host = parts.host;
  port = parts.port;
  database = parts.path;
  if (host.empty()) throw make_error("it names no host");
  if (database.empty()) throw make_error("it names no " + Lowercase(url_vendor.database));
  if (!port.empty() && ToNumber<uint16_t>(port).value_or(0) == 0)
    throw make_error("its port is not a number from 1 to 65535");
  for (const auto& [name, value] : parts.parameters) {
    const std::string lower = Lowercase(name);
    if (!value || name.empty() || name.find_first_of(";{}=@") != std::string::npos)
      throw make_error("each of its keys must be a plain name with a value");
    if (lower == "driver") {
      driver = *value;
    } else if (url_vendor.can_replace_control_characters && lower == "control_characters") {
      controls_to_spaces = Lowercase(*value) == "spaces";
      if (!controls_to_spaces && Lowercase(*value) != "keep")
        throw make_error("control_characters can be keep or spaces");
    } else if (HasKey(url_vendor.fixed_attributes, name) ||
               std::ranges::contains(url_vendor.fixed_attribute_aliases, lower)) {
      throw Error(ErrorKind::kUsage,
                  {.message = fmt::format("tailrace sets the key {} itself, since lossless, "
                                          "exactly-once delivery depends on it",
                                          name),
                   .hint = "remove the key from the URL"});
    } else {
      attributes.emplace_back(name, *value);
    }
  }
}

std::string Url::ToDisplayString() const {
  return fmt::format("{}://{}{}{}/{}", vendor->scheme, user.empty() ? "" : user + "@",
                     host.contains(':') ? "[" + host + "]" : host, port.empty() ? "" : ":" + port,
                     database);
}

std::string Url::BuildConnectionString(const std::string& found_driver) const {
  ConnectionAttributes merged = vendor->fixed_attributes;
  merged.append_range(attributes);
  ConnectionAttributes defaults = vendor->make_attributes(*this, found_driver);
  if (!user.empty()) defaults.emplace_back("UID", user);
  if (password) defaults.emplace_back("PWD", *password);
  for (auto& key : defaults) {
    if (!key.second.empty() && !HasKey(merged, key.first)) merged.push_back(std::move(key));
  }
  std::string text = "DRIVER=" + EscapeAttributeValue(found_driver);
  for (const auto& [name, value] : merged)
    text += fmt::format(";{}={}", name, EscapeAttributeValue(value));
  return text;
}

std::string Url::RedactSecrets(std::string message) const {
  // Masking every occurrence of a shorter secret would reveal it.
  constexpr size_t kMinSecretLength = 4;
  const auto mask = [&](const std::string& secret) {
    if (secret.size() >= kMinSecretLength)
      absl::StrReplaceAll({{EscapeAttributeValue(secret), "***"}, {secret, "***"}}, &message);
  };
  mask(password.value_or(""));
  for (const auto& [name, value] : attributes) {
    if (IsSecret(name)) mask(value);
  }
  return message;
}

}  // namespace tailrace::odbc
