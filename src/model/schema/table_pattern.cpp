#include "model/schema/table_pattern.h"

#include <fnmatch.h>

#include <algorithm>

namespace tailrace {

bool Matches(const std::string& pattern, const TableName& name) {
  const auto matches = [&](const std::string& text) {
    return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  // A pattern without a dot matches only table names: `s*` does not select all of schema `sales`.
  return matches(name.table) || (pattern.contains('.') && matches(name.ToString()));
}

bool MatchesAny(std::span<const std::string> patterns, const TableName& name) {
  return std::ranges::any_of(patterns, [&](const std::string& p) { return Matches(p, name); });
}

bool IsGlob(const std::string& pattern) {
  return pattern.find_first_of("*?[") != std::string::npos;
}

}  // namespace tailrace
