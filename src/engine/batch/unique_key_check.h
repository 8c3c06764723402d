#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <span>
#include <vector>

#include "engine/batch/rejected_change.h"
#include "model/change/batch.h"
#include "model/spi/target.h"
#include "model/state/write_stats.h"

// No source enforces a key that the user declared, or one that spans the tables of a shared target.
namespace tailrace {

struct KeyCheck {
  std::optional<std::vector<Change>> changes;  // To be written instead of the batch's, if set.
  std::vector<RejectedChange> duplicates;  // Inserts with the key of an earlier row in the batch.
};

// Throws a table Error if the batch changes one of two rows that share an unenforced key, because
// the change would be ambiguous. A row may move between tables by an insert followed by a delete.
KeyCheck CheckUnenforcedKeys(std::span<const TableMapping> mappings, const Batch& batch);

// 128-bit hashes of the mapping and the key of each row that a load has read.
using KeyHashes = absl::flat_hash_set<std::pair<size_t, size_t>>;

// For a batch of a load that matches rows by a declared key: finds the rows whose key is in `seen`
// or in `committed`, which may be null. Adds the other keys to `seen`.
KeyCheck CheckCopiedKeys(std::span<const TableMapping> mappings, const Batch& batch,
                         KeyHashes& seen, const KeyHashes* committed);

// Whether a function of this file has reported `problem`. Matches the message, because a stored
// reject has no ErrorCode.
bool IsDuplicateKey(const Diagnostic& problem);

// Throws an Error of `kind` if `stats`, which is by mapping, shows that an insert has replaced a
// row under such a key.
void CheckReplacedRows(std::span<const TableMapping> mappings, std::span<const WriteStats> stats,
                       ErrorKind kind);

}  // namespace tailrace
