#include "app/option_values.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

namespace tailrace::app {
namespace {

// Parses a number and a unit suffix, and returns the number times the unit's factor.
std::optional<double> ParseQuantity(std::string_view text,
                                    const std::map<std::string, double>& units) {
  const size_t split = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = ToNumber<double>(text.substr(0, split));
  const auto unit =
      units.find(Lowercase(text.substr(split + (text.substr(split).starts_with(' ') ? 1 : 0))));
  if (!number || unit == units.end()) return std::nullopt;
  return *number * unit->second;
}

}  // namespace

std::string ListenAddress::ToString() const {
  return (host.contains(':') ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

ListenAddress ParseAddress(std::string_view text) {
  constexpr std::string_view kScheme = "http://";
  const bool has_scheme = text.starts_with(kScheme);
  if (has_scheme) text.remove_prefix(kScheme.size());
  const size_t colon = text.rfind(':');
  std::string_view host = colon != std::string_view::npos ? text.substr(0, colon) : "";
  const auto port = ToNumber<uint16_t>(text.substr(colon + 1));
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || host.find_first_of(bracketed ? "[]/@ " : "[]/@ :") != std::string_view::npos)
    throw std::invalid_argument(
        "a port, or a host and a port: 9470, [::1]:9470 or http://0.0.0.0:9470");
  return {host.empty() ? "127.0.0.1" : std::string(host), *port, has_scheme};
}

size_t ParseSize(std::string_view text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    ++power;
    units[letter] = units[letter + "ib"] = std::pow(1024, power);
    units[letter + "b"] = std::pow(1000, power);
  }
  const auto bytes = ParseQuantity(text, units);
  if (!bytes || *bytes < 64'000 || *bytes > 1e15) {
    throw std::invalid_argument("a size of at least 64KiB, such as 256MiB or 2GiB");
  }
  return static_cast<size_t>(*bytes);
}

size_t ParseCount(std::string_view text) {
  const auto count = ToNumber<uint32_t>(text);
  if (!count || *count == 0) throw std::invalid_argument("a positive integer, such as 1000");
  return *count;
}

Duration ParseDuration(std::string_view text) {
  const auto millis =
      ParseQuantity(text == "0" ? "0s" : text,
                    {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}});
  if (!millis || *millis > 24 * 3600e3) {
    throw std::invalid_argument("a duration of up to 24h with its unit, such as 100ms, 5s or 2m");
  }
  return Duration(std::llround(*millis));
}

std::string ParseName(std::string_view text) {
  if (text.empty() || std::ranges::any_of(text, [](unsigned char c) { return c < ' '; })) {
    throw std::invalid_argument("a name that is not empty and has no control characters");
  }
  return std::string(text);
}

std::vector<std::string> ParseNames(std::string_view text) {
  std::vector<std::string> names = Split(text, ',');
  for (std::string& name : names) {
    name.erase(0, name.find_first_not_of(' '));
    if (name.empty()) throw std::invalid_argument("names separated by commas");
  }
  return names;
}

std::pair<std::string, std::string> SplitAssignment(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {"", std::string(text)};
  if (equals == 0) throw std::invalid_argument("a name before the =");
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

std::string NormalizeKeyword(std::string_view word) {
  std::string normalized = Lowercase(word);
  std::ranges::replace(normalized, '_', '-');
  return normalized;
}

}  // namespace tailrace::app
