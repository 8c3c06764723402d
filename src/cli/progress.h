#pragma once

#include <thread>

#include "cli/console.h"
#include "engine/runtime/shared_status.h"

namespace tailrace::cli {

// Reports the progress of a run until the thread is stopped: as a live display if `terminal` is
// non-null and a terminal, and otherwise as periodic log lines.
std::jthread StartProgressReporter(const SharedStatus& shared_status, Logger& log,
                                   Console* terminal);

}  // namespace tailrace::cli
