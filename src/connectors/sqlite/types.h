#pragma once

#include <cstdint>
#include <string>

#include "model/types/type.h"

namespace tailrace::sqlite {

inline constexpr const char* kEngine = "sqlite";

// How SQLite converts a value that is stored in a column.
enum class Affinity : uint8_t {
  kNone,
  kText,     // A number becomes text.
  kNumeric,  // Text that looks like a number becomes one.
  kReal,     // Like kNumeric, and an integer becomes a float.
};

Affinity GetAffinity(const std::string& declared);

// Returns the type that `declared` implies. Declared sizes are ignored, since SQLite does not
// enforce them.
Type ParseType(const std::string& declared);
// Adds a decimal's declared precision and scale to `type`, for a source whose values may conform to
// them.
Type ApplyDeclaredPrecision(Type type);

std::string ToNativeType(const Type& type);

}  // namespace tailrace::sqlite
