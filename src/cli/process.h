#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

namespace tailrace::cli {

// The first SIGINT or SIGTERM requests a stop through `stop`; a second exits the process
// immediately. Must be called before any other thread starts.
void StopOnSignals(const std::stop_source& stop);

// Raises the soft RLIMIT_NOFILE to the hard limit: a lake commit may have one file open per table.
void RaiseOpenFileLimit();

// With TAILRACE_FAILPOINT=NAME[:N], the process kills itself at the Nth hit of NAME (default 1).
std::function<void(std::string_view)> MakeFailpointHandler();

}  // namespace tailrace::cli
