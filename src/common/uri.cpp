#include "common/uri.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace {
namespace {

// Truncates `text` at index `separator`, and returns the part after the separator.
std::optional<std::string_view> SplitOffSuffix(std::string_view& text, size_t separator) {
  if (separator == std::string_view::npos) return std::nullopt;
  return std::exchange(text, text.substr(0, separator)).substr(separator + 1);
}

}  // namespace

Uri Uri::Split(std::string_view text) {
  Uri uri;
  std::string_view rest = text.substr(text.find("://") + 3);
  const std::string_view query = SplitOffSuffix(rest, rest.find('?')).value_or("");
  uri.location = rest;
  uri.path = SplitOffSuffix(rest, rest.find('/')).value_or("");
  uri.authority = rest;
  if (const auto address = SplitOffSuffix(rest, rest.rfind('@'))) {
    uri.password = SplitOffSuffix(rest, rest.find(':'));
    uri.user = std::exchange(rest, *address);
  }
  const bool bracketed = rest.starts_with('[') && rest.contains(']');
  uri.port = SplitOffSuffix(rest, rest.find(':', bracketed ? rest.find(']') : 0)).value_or("");
  uri.host = bracketed ? rest.substr(1, rest.size() - 2) : rest;
  for (const std::string& parameter : tailrace::Split(query, '&')) {
    std::string_view name = parameter;
    const auto value = SplitOffSuffix(name, name.find('='));
    uri.parameters.emplace_back(name, value);
  }
  return uri;
}

Uri Uri::Decode(std::string_view text, const std::function<Error(const std::string&)>& make_error) {
  Uri uri = Split(text);
  // An unescaped @, / or ? in a password would move the remainder into components that messages
  // display.
  const std::string_view query = text.substr(std::min(text.find('?'), text.size()));
  if (uri.path.find_first_of("@/") != std::string::npos ||
      std::ranges::count(uri.authority, '@') > 1 ||
      (!uri.user && query.substr(0, query.find('=')).contains('@')))
    throw make_error("it has a stray @, / or ?");

  const auto decode = [&](std::string& component) {
    const std::optional<std::string> decoded = PercentDecode(component);
    if (!decoded) throw make_error("it has a stray %");
    component = *decoded;
  };
  if (uri.user) decode(*uri.user);
  if (uri.password) decode(*uri.password);
  decode(uri.host);
  decode(uri.port);
  decode(uri.path);
  for (auto& [name, value] : uri.parameters) {
    decode(name);
    if (value) decode(*value);
  }
  return uri;
}

std::optional<std::string> PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    std::string byte(1, text[offset]);
    if (text[offset] == '%') {
      if (offset + 2 >= text.size() || !absl::HexStringToBytes(text.substr(offset + 1, 2), &byte) ||
          byte[0] == '\0')
        return std::nullopt;
      offset += 2;
    }
    decoded += byte;
  }
  return decoded;
}

std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || std::string_view("-._~").contains(c)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace tailrace
