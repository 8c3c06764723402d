#pragma once

#include <memory>

#include "model/spi/source.h"

namespace tailrace {

// Reads `scan`, whose table `snapshot` does not cover, into a temporary file. The result has the
// position of that read, and returns the same rows for every scan.
std::unique_ptr<Snapshot> SpoolScan(Snapshot& snapshot, const ScanRequest& scan);

}  // namespace tailrace
