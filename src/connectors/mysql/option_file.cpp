#include "connectors/mysql/option_file.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <istream>

#include "common/strings.h"

namespace tailrace::mysql {
namespace {

std::string_view StripCommentAndQuotes(std::string_view text) {
  char quote = '\0';
  size_t end = 0;
  for (; end < text.size() && (quote != '\0' || text[end] != '#'); ++end) {
    if (quote != '\0' && text[end] == '\\') {
      ++end;
    } else if (text[end] == quote) {
      quote = '\0';
    } else if (quote == '\0' && (text[end] == '"' || text[end] == '\'')) {
      quote = text[end];
    }
  }
  text = absl::StripAsciiWhitespace(text.substr(0, end));
  const bool quoted =
      text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::string Unescape(std::string_view text) {
  constexpr std::string_view kLetters = "ntrbs\"'\\";
  constexpr std::string_view kUnescaped = "\n\t\r\b \"'\\";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool escapes =
        text[at] == '\\' && at + 1 < text.size() && kLetters.contains(text[at + 1]);
    plain += escapes ? kUnescaped[kLetters.find(text[++at])] : text[at];
  }
  return plain;
}

}  // namespace

Options ReadOptionFile(std::istream& file) {
  Options options;
  bool in_relevant_group = false;
  for (std::string raw_line; std::getline(file, raw_line);) {
    const std::string_view line = absl::StripAsciiWhitespace(raw_line);
    if (line.starts_with('[')) {
      const std::string group = Lowercase(line.substr(1, line.find(']') - 1));
      in_relevant_group = group == "client" || group == "tailrace";
    } else if (in_relevant_group && !line.empty() && absl::ascii_isalpha(line[0])) {
      const size_t end = std::min(line.find_first_of("=#"), line.size());
      std::string name(absl::StripAsciiWhitespace(line.substr(0, end)));
      std::ranges::replace(name, '_', '-');
      if (line.substr(end).starts_with('=')) {
        options[name] = Unescape(StripCommentAndQuotes(line.substr(end + 1)));
        // Other options without a value are skipped: a bare `password` requests a prompt.
      } else if (name.starts_with("ssl-verify")) {
        options[name] = "1";
      }
    }
  }
  return options;
}

}  // namespace tailrace::mysql
