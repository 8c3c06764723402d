#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tailrace::cli {

using TextTable = std::vector<std::vector<std::string>>;

// Returns one line per row. `alignment` has an l (left) or an r (right) for each column.
std::vector<std::string> AlignColumns(const TextTable& rows, std::string_view alignment);
// Returns the lines of AlignColumns() as one string, each prefixed with `indent`.
std::string FormatTextTable(const TextTable& rows, std::string_view alignment,
                            std::string_view indent = "");

}  // namespace tailrace::cli
