#pragma once

#include <string>

#include "spill/external_sorter.h"
#include "verify/comparison.h"
#include "verify/row_canonicalizer.h"

namespace tailrace {

// Returns the sort record of `row`, which `canonicalizer` has read. A row that is not `in_scope`
// only serves as the match of a row that is.
std::string EncodeSortRecord(Row row, RowCanonicalizer& canonicalizer, bool keyless, bool in_scope);

// Merges the sorted records of both sides, and records the rows without an equal counterpart.
void DiffSortedRecords(ExternalSorter& source, ExternalSorter& target, TablePair& pair,
                       const CompareContext& compare_context);

}  // namespace tailrace
