#pragma once

#include <span>
#include <string>

#include "model/schema/table_schema.h"
#include "model/schema/table_selection.h"

namespace tailrace {

// Returns whether the glob `pattern` matches `table` or `schema.table`. A name always matches
// itself.
bool Matches(const std::string& pattern, const TableName& name);
bool MatchesAny(std::span<const std::string> patterns, const TableName& name);

bool IsGlob(const std::string& pattern);

// Returns the value that applies to the table, or null. An exact name takes precedence over a glob,
// and a glob over the plain value. Ties go to the longest pattern.
template <typename T>
const T* FindTableOption(const PerTable<T>& values, const TableName& name) {
  const auto get_precedence = [](const std::string& pattern) {
    return std::pair(!pattern.empty() && !IsGlob(pattern), pattern.size());
  };
  const typename PerTable<T>::value_type* best = nullptr;
  for (const auto& entry : values) {
    const bool applies = entry.first.empty() || Matches(entry.first, name);
    if (applies && (!best || get_precedence(entry.first) > get_precedence(best->first)))
      best = &entry;
  }
  return best ? &best->second : nullptr;
}

template <typename T>
T GetTableOptionOr(const PerTable<T>& values, const TableName& name, const T& default_value) {
  const T* value = FindTableOption(values, name);
  return value != nullptr ? *value : default_value;
}

}  // namespace tailrace
