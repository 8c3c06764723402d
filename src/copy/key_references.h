#pragma once

#include <span>

#include "copy/plan.h"

namespace tailrace {

// For --mode append: finds the columns that get new keys, and the columns that reference them
// through a source or target foreign key. Sets each table's `key_origins` or adds diagnostics.
void ResolveKeyReferences(std::span<CopyTable> tables, const TargetInfo& target);

}  // namespace tailrace
