#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace {

// Parses all of `text` as a number. Returns nullopt on failure.
template <typename Number>
std::optional<Number> ToNumber(std::string_view text) {
  Number number{};
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  const auto result = std::from_chars(begin, end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

std::string Lowercase(std::string_view text);
std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::vector<std::string> Split(std::string_view text, char separator);

// Encloses `text` in `quote` and doubles embedded quotes, as in standard SQL.
std::string QuoteWith(std::string_view text, char quote);

// Quotes `text`, if necessary, as one shell argument.
std::string QuoteForShell(std::string_view text);

// Appends `text` as a JSON string, without validating UTF-8. The control characters that are in
// `short_escapes` are written like \n, and the others like \u000a.
void AppendJsonString(std::string& out, std::string_view text,
                      std::string_view short_escapes = "\b\f\n\r\t");

bool IsUtf8(std::string_view bytes);
size_t CountCharacters(std::string_view utf8);
// Returns at most the first `max_bytes` bytes of `utf8`, ending on a character boundary.
std::string_view TruncateUtf8(std::string_view utf8, size_t max_bytes);

std::string FormatByteSize(int64_t bytes);
std::string FormatWithCommas(int64_t count);
std::string FormatSeconds(double seconds);
std::string FormatDuration(std::chrono::duration<double> duration);
// Formats `count` with a pluralized `noun`: "1 table", "1,200 tables".
std::string FormatCount(int64_t count, std::string_view noun);

}  // namespace tailrace
