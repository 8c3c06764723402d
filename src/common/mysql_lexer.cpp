#include "common/mysql_lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace tailrace::mysql {
namespace {

bool IsWordByte(unsigned char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c >= 0x80;
}

void SkipPast(std::string_view& rest, std::string_view end) {
  const size_t offset = rest.find(end);
  rest.remove_prefix(offset == std::string_view::npos ? rest.size() : offset + end.size());
}

std::string ConsumeQuotedToken(std::string_view& rest, bool backslash_escapes) {
  const char quote = rest[0];
  std::string text;
  size_t offset = 1;
  for (; offset < rest.size(); ++offset) {
    const bool has_next = offset + 1 < rest.size();
    if (rest[offset] == quote && (!has_next || rest[offset + 1] != quote)) break;
    if (has_next && (rest[offset] == quote || (rest[offset] == '\\' && backslash_escapes)))
      ++offset;
    text += rest[offset];
  }
  rest.remove_prefix(std::min(offset + 1, rest.size()));
  return text;
}

}  // namespace

std::vector<Token> Tokenize(std::string_view sql, bool backslash_escapes) {
  std::vector<Token> tokens;
  while (!(sql = absl::StripLeadingAsciiWhitespace(sql)).empty()) {
    if (sql.starts_with("/*!") || sql.starts_with("/*M!")) {
      SkipPast(sql, "!");
      sql.remove_prefix(std::min(sql.find_first_not_of("0123456789"), sql.size()));
    } else if (sql.starts_with("*/")) {
      sql.remove_prefix(2);
    } else if (sql.starts_with("/*")) {
      sql.remove_prefix(2);
      SkipPast(sql, "*/");
    } else if (sql[0] == '#' ||
               (sql.starts_with("--") && (sql.size() == 2 || absl::ascii_isspace(sql[2])))) {
      SkipPast(sql, "\n");
    } else if (const char quote = sql[0]; quote == '`' || quote == '"' || quote == '\'') {
      tokens.push_back({quote == '\'' ? Token::Kind::kString : Token::Kind::kQuoted,
                        ConsumeQuotedToken(sql, backslash_escapes && quote != '`')});
    } else {
      const size_t size =
          std::max<size_t>(std::ranges::find_if_not(sql, IsWordByte) - sql.begin(), 1);
      tokens.push_back({Token::Kind::kBare, std::string(sql.substr(0, size))});
      sql.remove_prefix(size);
    }
  }
  return tokens;
}

bool TokenStream::NextIs(std::string_view choices) const {
  if (done() || rest_[0].kind != Token::Kind::kBare) return false;
  for (const std::string_view choice : absl::StrSplit(choices, ' ')) {
    if (absl::EqualsIgnoreCase(rest_[0].text, choice)) return true;
  }
  return false;
}

bool TokenStream::Skip(std::string_view choices) {
  if (!NextIs(choices)) return false;
  rest_ = rest_.subspan(1);
  return true;
}

bool TokenStream::SkipPast(std::string_view choices) {
  while (!done() && !NextIs(choices)) rest_ = rest_.subspan(1);
  return Skip(choices);
}

Token TokenStream::Next() { return done() ? Token() : std::exchange(rest_, rest_.subspan(1))[0]; }

}  // namespace tailrace::mysql
