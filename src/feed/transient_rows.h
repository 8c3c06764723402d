#pragma once

#include <span>

#include "model/change/batch.h"
#include "model/spi/target.h"

namespace tailrace::feed {

// A row that is inserted and deleted within a batch collapses to no change, but after a redelivery
// the target may already have that row. Returns deletes for such rows, which point into `batch`.
Batch MakeTransientRowDeletes(std::span<const TableMapping> mappings, const Batch& batch);

}  // namespace tailrace::feed
