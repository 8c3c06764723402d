#pragma once

#include "service/monitor.h"

namespace tailrace::service {

// Polls a pipeline's source and target, on separate connections, for the status that is needed even
// while the pipeline is not running: its position, its retained WAL and its rejects. Returns once
// `stop` is triggered.
void RunStatusPoller(Monitor& monitor, const std::stop_source& stop);

}  // namespace tailrace::service
