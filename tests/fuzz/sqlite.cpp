#include <stdexcept>

#include "common/strings.h"
#include "connectors/sqlite/generated_columns.h"
#include "parsers.h"

namespace tailrace::fuzz {

size_t ReadSqliteTable(std::string_view sql) {
  const std::string expressions = sqlite::ExtractGenerationSql(Lowercase(sql));
  if (expressions.size() > sql.size())
    throw std::logic_error("the generation expressions are longer than the statement");
  return expressions.empty() ? 0 : 1;
}

}  // namespace tailrace::fuzz
