#pragma once

#include <cstddef>
#include <string_view>

namespace tailrace {

// The number of insertions, deletions, substitutions and transpositions after which `pattern`
// matches `text`. In `pattern`, * and ? are wildcards.
size_t CountEdits(std::string_view pattern, std::string_view text);

}  // namespace tailrace
