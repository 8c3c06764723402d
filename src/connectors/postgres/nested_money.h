#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "model/types/type.h"

// `money` inside composites, ranges and arrays, for a currency whose scale is not that of the
// session's text. The Type::modifier of such a type represents it as money(SCALE).
namespace tailrace::postgres {

bool HasNestedMoney(const Type& type);

using MoneyRewriter = std::function<std::string(std::string_view amount, int scale)>;

// Returns `text`, a value of `type`, with each amount replaced by the result of `rewrite`.
std::string RewriteNestedMoney(std::string_view text, const Type& type,
                               const MoneyRewriter& rewrite);

}  // namespace tailrace::postgres
