#pragma once

#include <string>
#include <string_view>

// PostgreSQL's binary form of `numeric`, to and from the digits of a Decimal.
namespace tailrace::postgres {

void DecodeNumeric(std::string_view bytes, std::string& digits);
void AppendNumeric(std::string& out, std::string_view digits);

}  // namespace tailrace::postgres
