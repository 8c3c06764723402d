#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema/table_schema.h"

namespace tailrace::sql {

// Returns true if `name` has only letters, digits and underscores, and does not start with a digit.
bool IsSimpleIdentifier(std::string_view name);

// Parses a type such as "NUMBER(10, 2)" into its uppercase first word and its numeric arguments. A
// non-numeric argument becomes 0.
struct ParsedTypeName {
  explicit ParsedTypeName(std::string_view native);

  [[nodiscard]] int GetArgument(size_t index, int default_value) const {
    return index < arguments.size() ? arguments[index] : default_value;
  }

  std::string name;
  std::vector<int> arguments;
};

struct NativeType {
  TypeKind kind;
  const char* name;  // {size} and {scale} stand for those of the source type.
  int max_size = 0;  // 0 means no limit.
};

// Returns the name of the first of `candidates` that holds `type`, or an empty string.
std::string SelectNativeType(const Type& type, std::initializer_list<NativeType> candidates);

}  // namespace tailrace::sql
