#pragma once

#include <functional>

#include "verify/table_pair.h"

namespace tailrace {

struct CompareContext {
  TableReader& source;
  TableReader& target;
  const TransferOptions& options;
  const Context& context;
  size_t max_reported_rows;                   // Per DiffKind.
  std::function<void(int64_t rows)> on_read;  // Source rows read. Called from any thread.
};

// Fills in `pair.diff`, and any `pair.repair_set`. Reads both tables once into bucket digests; only
// buckets whose digests differ are read again and sorted.
void CompareTables(TablePair& pair, const CompareContext& compare_context);

}  // namespace tailrace
