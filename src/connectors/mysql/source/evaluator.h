#pragma once

#include <memory>
#include <span>
#include <string>

#include "connectors/mysql/catalog.h"
#include "connectors/mysql/connection.h"
#include "model/spi/source.h"

// Evaluates MariaDB's virtual columns, which minimal row images omit. It uses an anonymous block,
// because a local variable converts a value exactly as a column of its type does, and CAST does
// not.
namespace tailrace::mysql {

// Returns SourceExpression::sql for `column`. `intermediates` are the generated columns
// that it depends on, in table order.
std::string BuildEvaluationStatement(const Attribute& column,
                                     std::span<const Attribute* const> intermediates);

// Returns an evaluator that opens its own connection to the server of `source` when it is first
// used. `source` must outlive it.
std::unique_ptr<ExpressionEvaluator> CreateEvaluator(const Connection& source);

}  // namespace tailrace::mysql
