#pragma once

#include <string>

#include "common/context.h"
#include "model/spi/source.h"
#include "model/spi/target.h"

namespace tailrace {

// Removes the pipeline from the source and the target, and keeps the replicated rows. Unless
// `force` is true, fails while the target is missing changes that the pipeline could still apply.
void DropPipeline(Source& source, Target& target, const std::string& name, bool force,
                  const Context& context);

// Returns the diagnostic for a `name` that none of the target's `pipelines` has.
Diagnostic DescribeUnknownPipeline(const std::string& name, const TargetInfo& target,
                                   const std::vector<PipelineStatus>& pipelines);

}  // namespace tailrace
