#pragma once

#include "common/error.h"
#include "model/change/batch.h"

namespace tailrace {

// A change that the target rejects, or that is blocked by such a change.
struct RejectedChange {
  Change change;
  Diagnostic diagnostic;
};

}  // namespace tailrace
