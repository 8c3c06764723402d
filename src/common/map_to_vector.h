#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace tailrace {

// Calls `function` once for each element of `range`, in order, and returns the results.
template <typename Range, typename Function>
auto MapToVector(const Range& range, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(range)))>> results;
  results.reserve(std::size(range));
  for (const auto& element : range) results.push_back(std::invoke(function, element));
  return results;
}

}  // namespace tailrace
