#pragma once

#include <string>
#include <string_view>

namespace tailrace::odbc {

// iconv's names for character sets.
inline constexpr const char* kUtf8 = "UTF-8";
inline constexpr const char* kUtf16 = "UTF-16LE";
inline constexpr const char* kAscii = "ASCII";

// Appends `text` to `out`, converted from character set `from` to `to`. Returns false if a
// character is invalid or has no equivalent. If iconv does not support the conversion, `to` is
// treated as ASCII.
bool AppendConverted(std::string& out, std::string_view text, const std::string& from,
                     const std::string& to);

// Convert between UTF-8 and the UTF-16 of ODBC's wide characters. They return false as
// AppendConverted() does.
bool AppendWide(std::string& out, std::string_view utf8);
bool AppendNarrow(std::string& out, std::string_view wide);

}  // namespace tailrace::odbc
