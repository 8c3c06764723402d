#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "model/spi/source.h"

namespace tailrace {

// Returns the indexes of the `tables` for which `log` has changes between `from` and `until`. It
// stops once it has found `max_count` of them, and acknowledges nothing past `from`.
std::set<size_t> FindChangedTables(Source& source, ChangeLog& log,
                                   std::span<const TableState> tables, const Position& from,
                                   const Position& until, size_t max_count);

}  // namespace tailrace
