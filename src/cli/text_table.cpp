#include "cli/text_table.h"

#include <algorithm>

#include "cli/console.h"
#include "common/strings.h"

namespace tailrace::cli {

std::vector<std::string> AlignColumns(const TextTable& rows, std::string_view alignment) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < alignment.size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows)
      width = std::max(width, CountCharacters(EscapeControlCharacters(row[column])));
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::string cell = EscapeControlCharacters(rows[row][column]);
      const std::string padding(width - CountCharacters(cell), ' ');
      lines[row] += (alignment[column] == 'r' ? padding + cell : cell + padding) + "  ";
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

std::string FormatTextTable(const TextTable& rows, std::string_view alignment,
                            std::string_view indent) {
  std::string text;
  for (const std::string& line : AlignColumns(rows, alignment))
    text.append(indent).append(line) += '\n';
  return text;
}

}  // namespace tailrace::cli
