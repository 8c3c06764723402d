#include "connectors/kafka/url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "common/error.h"
#include "common/strings.h"
#include "common/uri.h"
#include "connectors/kafka/client.h"

namespace tailrace::kafka {
namespace {

constexpr size_t kMaxConfigFileBytes = 1 << 20;

[[noreturn]] void ThrowInvalidUrl(std::string_view reason, std::string hint) {
  throw Error(ErrorKind::kUsage,
              {.message = fmt::format("the Kafka URL {}", reason), .hint = std::move(hint)});
}

std::string DecodeUrlComponent(std::string_view text) {
  const std::optional<std::string> decoded = PercentDecode(text);
  if (!decoded) ThrowInvalidUrl("has a % that encodes no character", "write a percent sign as %25");
  return *decoded;
}

Settings ParseQuery(const Uri& uri) {
  Settings settings;
  for (const auto& [name, value] : uri.parameters) {
    if (value) {
      settings[DecodeUrlComponent(name)] = DecodeUrlComponent(*value);
    } else if (!name.empty()) {
      ThrowInvalidUrl("has a setting without a value",
                      "write NAME=VALUE, and an & in a value as %26");
    }
  }
  return settings;
}

Settings ReadProperties(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxConfigFileBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.eof()) {
    ThrowInvalidUrl(fmt::format("names the file {}, which {}", path,
                                file ? "is larger than 1 MiB" : "cannot be read"),
                    "give config the path of a file with a NAME=VALUE on each line");
  }
  text.resize(file.gcount());
  Settings settings;
  int line_number = 0;
  for (const std::string& raw_line : Split(text, '\n')) {
    ++line_number;
    const std::string_view line = absl::StripAsciiWhitespace(raw_line);
    if (line.empty() || line[0] == '#' || line[0] == '!') continue;
    const size_t equals = line.find('=');
    const std::string name(absl::StripAsciiWhitespace(line.substr(0, equals)));
    // Other text before an equals sign may be part of a private key, and must not appear in an
    // error.
    if (equals == std::string::npos ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._") != std::string::npos) {
      throw Error(ErrorKind::kUsage,
                  {.message = fmt::format("line {} of {} is not a setting", line_number, path),
                   .hint = "write it as NAME=VALUE, on one line"});
    }
    settings[name] = absl::StripAsciiWhitespace(line.substr(equals + 1));
  }
  return settings;
}

std::optional<int> ExtractCountSetting(Settings& settings, const char* name, Url::Side side) {
  const auto setting = settings.extract(name);
  if (!setting) return std::nullopt;
  if (side == Url::Side::kSource)
    ThrowInvalidUrl(fmt::format("has {}, which is only for a target", name), "remove the setting");
  const std::optional<int16_t> count = ToNumber<int16_t>(setting.mapped());
  if (!count || *count < 1)
    ThrowInvalidUrl(fmt::format("has an invalid value for {}", name),
                    "give a number from 1 to 32767");
  return count;
}

bool IsSecret(std::string_view name) {
  constexpr std::array<std::string_view, 6> kSecretSubstrings{
      "password", "passphrase", "secret", "key.pem", ".config", "extensions"};
  return std::ranges::any_of(kSecretSubstrings,
                             [&](auto substring) { return absl::StrContains(name, substring); });
}

}  // namespace

Url::Url(const std::string& text, Side side) {
  const Uri uri = Uri::Split(text);
  const std::string syntax_hint = fmt::format("write it as {}HOST:PORT/{}", kScheme,
                                              side == Side::kSource ? "TOPIC" : "PREFIX");
  if (uri.location.find_first_of("@&=") != std::string::npos) {
    ThrowInvalidUrl(
        "has credentials or settings before its question mark",
        syntax_hint + ", then ?config=FILE, with sasl.username and sasl.password in that file");
  }
  brokers = DecodeUrlComponent(uri.authority);
  path = DecodeUrlComponent(uri.path);
  if (path.ends_with('/')) path.pop_back();
  for (const std::string& broker : Split(brokers, ',')) {
    const size_t colon = broker.rfind(':');
    const bool has_port = colon != std::string::npos && !broker.ends_with(']');
    if (broker.empty() || (has_port && !ToNumber<uint16_t>(broker.substr(colon + 1))))
      ThrowInvalidUrl("has a broker that is not HOST:PORT", syntax_hint);
  }
  if (brokers.empty()) ThrowInvalidUrl("names no broker", syntax_hint);
  if (path.empty())
    ThrowInvalidUrl(side == Side::kSource ? "names no topic" : "has no prefix", syntax_hint);
  display = std::string(kScheme) + uri.location;

  settings = ParseQuery(uri);
  if (const auto file = settings.extract("config")) settings.merge(ReadProperties(file.mapped()));
  // A config file shared with other programs may also list brokers; the URL takes precedence.
  settings.erase("bootstrap.servers");
  settings.erase("metadata.broker.list");
  partitions = ExtractCountSetting(settings, "partitions", side).value_or(partitions);
  replication_factor =
      ExtractCountSetting(settings, "replication", side).value_or(replication_factor);
  CheckSettings(*this, {});
}

std::string Url::RedactSecrets(std::string text) const {
  for (const auto& [name, value] : settings) {
    if (IsSecret(name) && !value.empty()) absl::StrReplaceAll({{value, "***"}}, &text);
  }
  // librdkafka's errors quote fragments of this setting.
  constexpr std::string_view kQuoted = "sasl.oauthbearer.config";
  if (const size_t offset = text.find(kQuoted); offset != std::string::npos)
    text.resize(offset + kQuoted.size());
  return text;
}

}  // namespace tailrace::kafka
