#pragma once

#include <functional>
#include <span>

#include "copy/plan.h"

namespace tailrace {

// Reads the keys of the tables that get new keys, reserves the new keys in the target, and sets
// each mapping's key remappers. Memory use is independent of the key count.
void AssignNewKeys(std::span<CopyTable> tables, Target& target, size_t memory_limit_bytes,
                   const std::function<TableReader&(const ScanRequest&)>& get_reader);

}  // namespace tailrace
