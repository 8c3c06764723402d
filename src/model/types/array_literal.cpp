#include "model/types/array_literal.h"

#include <algorithm>

#include "common/strings.h"

namespace tailrace {
namespace {

std::string ReadQuotedElement(std::string_view array, size_t& offset) {
  std::string element;
  for (++offset; offset < array.size() && array[offset] != '"'; ++offset) {
    if (array[offset] == '\\' && offset + 1 < array.size()) ++offset;
    element += array[offset];
  }
  ++offset;
  return element;
}

void AppendQuoted(std::string& out, std::string_view element) {
  out += '"';
  for (const char c : element) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

size_t FindBoundsEnd(std::string_view array) { return std::min(array.find('{'), array.size()); }

}  // namespace

ArrayShape GetArrayShape(std::string_view array) {
  if (array == "{}") return {};
  const std::string_view braces = array.substr(FindBoundsEnd(array));
  return {.depth = static_cast<int>(std::min(braces.find_first_not_of('{'), braces.size())),
          .starts_at_one = braces.size() == array.size()};
}

void AppendElement(std::string& out, std::string_view element) {
  if (element.empty() || Lowercase(element) == "null" ||
      element.find_first_of("{},\"\\ \t\n\r\v\f") != std::string_view::npos)
    return AppendQuoted(out, element);
  out += element;
}

std::string RewriteArray(std::string_view array, std::string_view brackets,
                         const std::function<std::string(std::string_view)>& rewrite) {
  size_t offset = FindBoundsEnd(array);
  std::string out(array.substr(0, offset));
  while (offset < array.size()) {
    const char c = array[offset];
    if (c == '"') {
      AppendQuoted(out, rewrite(ReadQuotedElement(array, offset)));
    } else if (c == '{' || c == '}' || c == ',') {
      out += c == ',' ? c : brackets[c == '{' ? 0 : 1];
      ++offset;
    } else {
      const std::string_view element =
          array.substr(offset, array.find_first_of(",}", offset) - offset);
      offset += element.size();
      if (element == "NULL") {
        out += element;
      } else {
        AppendQuoted(out, rewrite(element));
      }
    }
  }
  return out;
}

}  // namespace tailrace
