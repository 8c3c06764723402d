#include "engine/connector_support/append_only_target.h"

#include <fmt/format.h>

namespace tailrace {

std::string GetKeyReason(const TableSchema& table) {
  return table.has_unenforced_key() ? table.unenforced_key_reason : "as at the source";
}

std::string FormatCascadeWarning(std::string_view target_kind) {
  return fmt::format(
      "the source's foreign keys change its rows without logging that, and {} cannot replay "
      "it: the table is reloaded after each such cascade",
      target_kind);
}

void RecordBulkLoad(std::span<WriteStats> stats, double seconds) {
  int64_t rows = 0;
  for (const WriteStats& table_stats : stats) rows += table_stats.written;
  for (WriteStats& table_stats : stats) {
    if (table_stats.written == 0) continue;
    table_stats.modes = {SendMode::kBulk};
    table_stats.load_seconds =
        seconds * static_cast<double>(table_stats.written) / static_cast<double>(rows);
  }
}

}  // namespace tailrace
