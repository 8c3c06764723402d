#pragma once

#include <string>
#include <string_view>

#include "common/error.h"
#include "model/types/type.h"
#include "model/types/value.h"

namespace tailrace {

// Converts `value` losslessly to type `to`. Throws a row Error rather than round, truncate or shift
// it. GetTypeCompatibility(from, to) must not be kIncompatible, and `value` must not point into
// `scratch`.
Value Convert(const Value& value, const Type& from, const Type& to, std::string& scratch);

// Formats `number` without an exponent. A float gets the shortest text that round-trips.
std::string FormatPlainNumber(const Value& number);
// Returns whether two results of FormatPlainNumber() differ only in insignificant zeros.
bool IsSameNumber(std::string_view left, std::string_view right);

// Returns the row Error for a value that type `to` cannot represent.
Error MakeConversionError(const Value& value, TypeKind kind, const Type& to);

}  // namespace tailrace
