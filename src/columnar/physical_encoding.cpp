#include "columnar/physical_encoding.h"

#include <fmt/format.h>

#include <utility>

#include "model/types/decimal.h"

namespace tailrace::columnar {

__int128 ToUnscaledInteger(const Value& decimal, const Type& type) {
  const auto parts = SplitDecimal(std::get<Decimal>(decimal).digits);
  if (!parts) throw MakeConversionError(decimal, TypeKind::kDecimal, type);
  __int128 number = 0;
  for (const char digit : parts->whole) number = (number * 10) + (digit - '0');
  for (size_t i = 0; std::cmp_less(i, type.scale); ++i) {
    number = (number * 10) + (i < parts->fraction.size() ? parts->fraction[i] - '0' : 0);
  }
  return parts->negative ? -number : number;
}

void AppendDecimalText(std::string& out, __int128 unscaled, int scale) {
  if (unscaled < 0) out += '-';
  fmt::format_to(std::back_inserter(out), "{:0{}}", unscaled < 0 ? -unscaled : unscaled, scale + 1);
  if (scale > 0) out.insert(out.size() - scale, 1, '.');
}

}  // namespace tailrace::columnar
