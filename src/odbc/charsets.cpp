#include "odbc/charsets.h"

#include <iconv.h>

#include <algorithm>
#include <map>
#include <memory>

namespace tailrace::odbc {
namespace {

using Converter = std::unique_ptr<void, decltype(&iconv_close)>;

iconv_t GetConverter(const std::string& from, const std::string& to) {
  thread_local std::map<std::pair<std::string, std::string>, Converter> converters;
  if (const auto found = converters.find({from, to}); found != converters.end())
    return found->second.get();
  iconv_t opened = iconv_open(to.c_str(), from.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) opened = iconv_open(kAscii, from.c_str());
  converters.try_emplace({from, to}, opened, iconv_close);
  return opened;
}

bool IsAscii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

}  // namespace

bool AppendConverted(std::string& out, std::string_view text, const std::string& from,
                     const std::string& to) {
  constexpr size_t kMaxExpansionFactor = 4;
  const size_t start = out.size();
  size_t output_remaining = text.size() * kMaxExpansionFactor;
  out.resize(start + output_remaining);
  char* next = const_cast<char*>(std::to_address(text.begin()));
  size_t input_remaining = text.size();
  char* end = &out[start];
  // iconv() returns the number of characters that it substituted.
  const bool exact = input_remaining == 0 || iconv(GetConverter(from, to), &next, &input_remaining,
                                                   &end, &output_remaining) == 0;
  out.resize(out.size() - output_remaining);
  return exact;
}

bool AppendWide(std::string& out, std::string_view utf8) {
  if (!std::ranges::all_of(utf8, IsAscii)) return AppendConverted(out, utf8, kUtf8, kUtf16);
  const size_t start = out.size();
  out.resize(start + (2 * utf8.size()));
  for (size_t offset = 0; offset < utf8.size(); ++offset) out[start + (2 * offset)] = utf8[offset];
  return true;
}

bool AppendNarrow(std::string& out, std::string_view wide) {
  for (size_t offset = 0; offset + 1 < wide.size(); offset += 2) {
    if (!IsAscii(wide[offset]) || wide[offset + 1] != 0)
      return AppendConverted(out, wide.substr(offset), kUtf16, kUtf8);
    out += wide[offset];
  }
  return true;
}

}  // namespace tailrace::odbc
