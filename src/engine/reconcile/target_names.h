#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/spi/target.h"

namespace tailrace {

struct TargetNameRequest {
  TableName& name;
  Diagnostics& diagnostics;  // Receives an error if `name` is ambiguous.
  // If the target name of this state differs from `name` only in case, it is kept.
  const TableState* stored = nullptr;
};

using TableLister = std::function<std::vector<TableName>(const std::string& schema)>;

// Replaces each name that no table has exactly by that of the existing table which differs from it
// only in case. No name is mapped to another requested name, or to one of `reserved`.
void ResolveTargetNames(std::span<const TargetNameRequest> requests, const TableLister& list_tables,
                        std::set<TableName> reserved);
void ResolveTargetNames(std::span<const TargetNameRequest> requests, Target& target,
                        std::set<TableName> reserved = {});

}  // namespace tailrace
