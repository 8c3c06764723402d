#pragma once

#include <functional>
#include <optional>

#include "engine/runtime/pipeline_context.h"

namespace tailrace {

struct StreamingHooks {
  // Called periodically on the reader thread. It can end streaming by throwing.
  std::function<void()> check_catalog = [] {};
  // Called on the reader thread. Returns whether the checkpoint must advance immediately, even
  // without changes.
  std::function<bool()> needs_checkpoint = [] { return false; };
  // The next two are called between cycles. This one returns whether more tables have been loaded.
  std::function<bool()> merge_completed_loads = [] { return false; };
  std::function<bool()> should_stop = [] { return false; };
};

// Applies the change log in cycles, up to `until` or until a stop is requested. Returns false if
// `hooks.should_stop` ended it.
bool StreamChanges(PipelineContext& pipeline, const std::optional<Position>& until,
                   const StreamingHooks& hooks);

}  // namespace tailrace
