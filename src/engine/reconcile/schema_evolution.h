#pragma once

#include <string>

#include "model/spi/source.h"
#include "model/spi/target.h"

// Source-independent rules for how a schema change affects the target table.
namespace tailrace {

// Returns why the target's rows must be reloaded, or an empty string. `before` must have the
// SchemaHistory that is still needed, and `evolution.reload_reason` must be empty.
std::string FindReloadReason(const TableSchema& before, const TableSchema& after,
                             const SchemaEvolution& evolution);

// Returns the SchemaHistory for `after`. Valid if FindReloadReason() returns no reason.
SchemaHistory BuildSchemaHistory(const TableSchema& before, const TableSchema& after,
                                 const SchemaEvolution& evolution);

// Returns an excluded column that `after` may now contain under another name, or an empty string.
std::string FindExposedColumn(const TableSchema& before, const TableSchema& after,
                              const SchemaEvolution& evolution);

// Adapts `schema_change` to a reload, in which columns are matched by name.
SchemaChange AdaptForReload(SchemaChange schema_change, const TableSchema& after);

}  // namespace tailrace
