#pragma once

#include <fmt/format.h>

#include <functional>
#include <optional>
#include <string>

#include "common/retry_policy.h"
#include "common/strings.h"

namespace tailrace::sql {

// Calls `try_ddl` until it returns nullopt, and logs each failure. DDL that waits for a table's
// readers blocks all later readers, so `try_ddl` sets a short lock timeout. When that expires it
// returns text that describes the blocking sessions, which may be empty.
inline void RetryOnLockTimeout(const std::string& table, const Context& context,
                               const std::function<std::optional<std::string>()>& try_ddl) {
  constexpr RetryPolicy kPolicy{.initial_delay = Duration(1000), .max_delay = Duration(5000)};
  int failure_count = 0;
  while (const std::optional<std::string> blockers = try_ddl()) {
    const Duration delay = kPolicy.GetDelay(++failure_count);
    context.log->Info(
        fmt::format("waiting for the target to lock {} for DDL{}; lock timeout, retrying in {}",
                    table.empty() ? "a table" : table, *blockers, FormatDuration(delay)));
    context.Sleep(delay);
  }
}

}  // namespace tailrace::sql
