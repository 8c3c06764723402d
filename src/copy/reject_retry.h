#pragma once

#include <cstdint>

#include "common/context.h"
#include "model/spi/target.h"

namespace tailrace {

// Like RetryRejects(), for the rejected rows of a copy. Writes them in that copy's load mode.
int64_t RetryCopyRejects(Target& target, const Context& context);

}  // namespace tailrace
