#pragma once

#include <optional>
#include <string>

#include "model/state/pipeline_state.h"

namespace tailrace {

struct StateStoreOptions {
  std::string pipeline;
  std::optional<std::string> schema;  // --staging-schema.
  // For a new pipeline without `schema`. Empty means the default schema.
  std::string fallback_schema;
  bool needs_state = true;  // False for a command that stores no state.

  // `copy` keeps foreign keys enforced.
  [[nodiscard]] bool disables_constraints() const { return !IsCopyRecord(pipeline); }
};

}  // namespace tailrace
