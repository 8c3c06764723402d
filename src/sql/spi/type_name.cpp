#include "sql/spi/type_name.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {

bool IsSimpleIdentifier(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

ParsedTypeName::ParsedTypeName(std::string_view native)
    : name(absl::AsciiStrToUpper(native.substr(0, native.find_first_of("( <")))) {
  if (name.size() == native.size() || native[name.size()] != '(') return;
  for (const std::string& number :
       Split(native.substr(0, native.find(')')).substr(name.size() + 1), ',')) {
    const std::string_view part = absl::StripAsciiWhitespace(number);
    arguments.push_back(ToNumber<int>(part.substr(0, part.find(' '))).value_or(0));
  }
}

std::string SelectNativeType(const Type& type, std::initializer_list<NativeType> candidates) {
  for (const auto& [kind, name, max_size] : candidates) {
    if (kind != type.kind || (max_size != 0 && (type.size == 0 || type.size > max_size))) continue;
    return fmt::format(fmt::runtime(name), fmt::arg("size", type.size),
                       fmt::arg("scale", type.scale));
  }
  return "";
}

}  // namespace tailrace::sql
