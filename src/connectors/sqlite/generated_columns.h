#pragma once

#include <string>
#include <string_view>

namespace tailrace::sqlite {

// Returns the parenthesized parts of `sql`, a CREATE TABLE statement in lower case, that may follow
// the keyword AS, since the catalog has the expressions of generated columns nowhere else. Takes
// linear time.
std::string ExtractGenerationSql(std::string_view sql);

}  // namespace tailrace::sqlite
