#include "common/strings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <iterator>

namespace tailrace {
namespace {

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

}  // namespace

std::string Lowercase(std::string_view text) { return absl::AsciiStrToLower(text); }

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  return absl::StrJoin(parts, separator);
}

std::vector<std::string> Split(std::string_view text, char separator) {
  if (text.empty()) return {};
  return absl::StrSplit(text, separator);
}

std::string QuoteWith(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char c : text) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

std::string QuoteForShell(std::string_view text) {
  const auto is_safe = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '/';
  };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return std::string(text);
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

void AppendJsonString(std::string& out, std::string_view text, std::string_view short_escapes) {
  const auto needs_escape = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscapeLetters = R"("\bfnrt)";
  out += '"';
  while (true) {
    const size_t prefix_length = std::ranges::find_if(text, needs_escape) - text.begin();
    out += text.substr(0, prefix_length);
    if (prefix_length == text.size()) break;
    const char c = text[prefix_length];
    if (c >= ' ' || short_escapes.contains(c)) {
      (out += '\\') += kEscapeLetters.at(kEscaped.find(c));
    } else {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<int>(c));
    }
    text.remove_prefix(prefix_length + 1);
  }
  out += '"';
}

bool IsUtf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

size_t CountCharacters(std::string_view utf8) {
  return utf8.size() - std::ranges::count_if(utf8, IsContinuation);
}

std::string_view TruncateUtf8(std::string_view utf8, size_t max_bytes) {
  if (max_bytes >= utf8.size()) return utf8;
  while (max_bytes > 0 && IsContinuation(utf8[max_bytes])) --max_bytes;
  return utf8.substr(0, max_bytes);
}

std::string FormatByteSize(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (size < 1024) return fmt::format("{:.1f} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.1f} TiB", size);
}

std::string FormatWithCommas(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string FormatSeconds(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string FormatDuration(std::chrono::duration<double> duration) {
  return FormatSeconds(duration.count());
}

std::string FormatCount(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatWithCommas(count), noun, count == 1 ? "" : "s");
}

}  // namespace tailrace
