#pragma once

#include <string>
#include <string_view>

namespace tailrace {

// Returns a form that is equal for documents that differ only in whitespace, escapes, member order
// or number format. Returns invalid JSON unchanged.
std::string CanonicalizeJson(std::string_view text);

}  // namespace tailrace
