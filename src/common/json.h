#pragma once

#include <nlohmann/json.hpp>
#include <string>

// Slow to compile: include it from source files only.
namespace tailrace {

using Json = nlohmann::ordered_json;

// Never throws: replaces invalid UTF-8, which a file name may contain.
inline std::string DumpJson(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace tailrace
