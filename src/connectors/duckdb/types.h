#pragma once

#include <string>

#include "model/types/type.h"

namespace tailrace::duckdb {

// The neutral type of a column whose type DuckDB prints as `native`.
Type ParseType(const std::string& native);

// Adjusts `type` for a source column, since some types are read as text.
Type ToSourceType(Type type);

// The narrowest type that holds every value of `type`, as DuckDB prints it.
std::string ToNativeType(const Type& type);

}  // namespace tailrace::duckdb
