#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "connectors/sqlite/database.h"
#include "sql/spi/session.h"

// SQLite compares times and UUIDs as text, and applications format one value in several ways: with
// a T, with trailing zeros, with a UTC suffix, or in upper case.
namespace tailrace::sqlite {

// SQL functions for Dialect::NormalizeFormat() and Dialect::ListAlternateFormats(). The second
// returns a JSON array.
inline constexpr const char* kNormalizeFunction = "_tailrace_normalize";
inline constexpr const char* kListFormatsFunction = "_tailrace_spellings";

// Returns true if `text` starts with `pattern`, in which each 9 matches any digit.
bool StartsWithPattern(std::string_view text, std::string_view pattern);

// Returns all supported formats of the value that `text` represents; none if it is no time or UUID.
std::vector<std::string> ListFormats(std::string_view text);

void CreateFormatFunctions(Database& database);

// See sql::Catalog.
sql::AlternateFormats FindAlternateFormats(Database& database, const sql::TargetTable& table,
                                           const sql::TargetColumn& column, const Type& source);

}  // namespace tailrace::sqlite
