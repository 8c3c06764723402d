#pragma once

#include <span>

#include "verify/table_pair.h"

namespace tailrace {

// Describes the pipeline that the target stores under the requested --name.
struct PipelineOwnership {
  bool has_same_source;
  bool is_paused;  // Its sync is paused at the position of the repair sets.
};

// Sets `unrepairable_reason` for each table with changes in the target that a pipeline in the
// opposite direction may have yet to apply to the source. `target` is the target, opened as a
// source, and `origin` is that of the pipeline that writes to it.
void CheckReverseBacklog(std::span<TablePair> pairs, Source& source, Source& target,
                         const Origin& origin);

// Applies the repair sets, with tables related by foreign keys in one transaction. Skips rows that
// the target rejects. Sets `unrepairable_reason` for each table that is not repaired.
void RepairTables(std::span<TablePair* const> pairs, Source& source, Target& target,
                  PipelineOwnership pipeline, const Context& context);

}  // namespace tailrace
