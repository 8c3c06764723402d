#pragma once

#include <cstddef>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/context.h"
#include "common/strings.h"

// Parsers of option values. Each throws std::invalid_argument that describes the expected value.
namespace tailrace::app {

struct InvalidChoiceError : std::invalid_argument {
  explicit InvalidChoiceError(const std::vector<std::string>& names)
      : std::invalid_argument("one of " + Join(names)), choices(names) {}

  std::vector<std::string> choices;
};

struct ListenAddress {
  std::string host;
  int port = 0;                    // 0 selects any free port.
  bool allows_plain_http = false;  // The address has the prefix "http://".

  [[nodiscard]] std::string ToString() const;
};

ListenAddress ParseAddress(std::string_view text);
size_t ParseSize(std::string_view text);
size_t ParseCount(std::string_view text);
Duration ParseDuration(std::string_view text);
std::string ParseName(std::string_view text);
// Returns an empty list for an empty `text`, which clears a stored list.
std::vector<std::string> ParseNames(std::string_view text);

// Splits "LEFT=RIGHT". For "RIGHT" alone, the first element is empty.
std::pair<std::string, std::string> SplitAssignment(std::string_view text);

// Returns `word` in lowercase, with each _ replaced by -.
std::string NormalizeKeyword(std::string_view word);

template <typename T>
T ParseChoice(std::string_view text, std::initializer_list<std::pair<const char*, T>> choices) {
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) {
    if (NormalizeKeyword(text) == name) return value;
    names.emplace_back(name);
  }
  throw InvalidChoiceError(names);
}

}  // namespace tailrace::app
