#include "connectors/sqlite/generated_columns.h"

#include <array>
#include <utility>

namespace tailrace::sqlite {
namespace {

// Returns the length of the quoted text or comment at the start of `sql`, and otherwise 1. A
// doubled quote is read as two adjacent quoted texts.
size_t GetTokenLength(std::string_view sql) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kDelimiters{
      {{"'", "'"}, {"\"", "\""}, {"`", "`"}, {"[", "]"}, {"--", "\n"}, {"/*", "*/"}}};
  for (const auto& [opening, closing] : kDelimiters) {
    if (!sql.starts_with(opening)) continue;
    const size_t end = sql.find(closing, opening.size());
    return end == std::string_view::npos ? sql.size() : end + closing.size();
  }
  return 1;
}

}  // namespace

std::string ExtractGenerationSql(std::string_view sql) {
  std::string expressions;
  size_t clause_start = 0;
  size_t group_start = 0;
  int depth = 0;
  for (size_t index = 0; index < sql.size(); index += GetTokenLength(sql.substr(index))) {
    const char character = sql[index];
    if (!std::string_view("(),").contains(character)) continue;
    if (character == '(' && ++depth == 2) group_start = index;
    if (character == ')' && depth-- == 2 &&
        sql.substr(clause_start, group_start - clause_start).contains("as"))
      expressions += sql.substr(group_start, index - group_start);
    if (depth == 1) clause_start = index;
  }
  return expressions;
}

}  // namespace tailrace::sqlite
