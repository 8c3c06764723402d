#pragma once

#include <string>

#include "model/schema/table_schema.h"

// Each value is read from DuckDB as a BIGINT, a DOUBLE, text or bytes, which Arrow transfers
// without loss.
namespace tailrace::duckdb {

std::string BuildSelectExpression(const Column& column);
const Codec& GetResultCodec();

}  // namespace tailrace::duckdb
