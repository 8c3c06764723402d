#pragma once

#include <functional>
#include <string>
#include <string_view>

// Arrays are represented as PostgreSQL array literals, which preserve any depth and any bounds:
// {1,NULL}, {{"a b"},{c}}, [0:1]={7,8}.
namespace tailrace {

struct ArrayShape {
  int depth = 0;  // 0 for the empty array.
  bool starts_at_one = true;
};

ArrayShape GetArrayShape(std::string_view array);

// Appends a non-NULL element, quoted if PostgreSQL would quote it.
void AppendElement(std::string& out, std::string_view element);

// Returns `array` with its braces replaced by the two characters of `brackets`, and each non-NULL
// element replaced by `rewrite(element)` in double quotes.
std::string RewriteArray(std::string_view array, std::string_view brackets,
                         const std::function<std::string(std::string_view)>& rewrite);

}  // namespace tailrace
