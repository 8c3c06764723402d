#pragma once

#include <cstdint>

#include "common/context.h"
#include "model/spi/target.h"

namespace tailrace {

// Retries the pipeline's rejects in one transaction. Returns the decrease in their number.
int64_t RetryRejects(Target& target, const Context& context);

}  // namespace tailrace
