#include "common/edit_distance.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tailrace {

size_t CountEdits(std::string_view pattern, std::string_view text) {
  // edits[i][j] is for the first i characters of `pattern` and the first j of `text`.
  std::vector edits(pattern.size() + 1, std::vector<size_t>(text.size() + 1));
  std::ranges::iota(edits[0], 0);
  for (size_t i = 1; i <= pattern.size(); ++i) {
    const char character = pattern[i - 1];
    const size_t gap_cost = character == '*' ? 0 : 1;
    edits[i][0] = edits[i - 1][0] + gap_cost;
    for (size_t j = 1; j <= text.size(); ++j) {
      const bool matches = character == text[j - 1] || character == '?';
      edits[i][j] = std::min(std::min(edits[i - 1][j], edits[i][j - 1]) + gap_cost,
                             edits[i - 1][j - 1] + (matches ? 0 : 1));
      if (i > 1 && j > 1 && character == text[j - 2] && pattern[i - 2] == text[j - 1])
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

}  // namespace tailrace
