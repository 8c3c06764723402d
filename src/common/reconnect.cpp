#include "common/reconnect.h"

#include <fmt/format.h>

#include <optional>

#include "common/retry_policy.h"
#include "common/strings.h"

namespace tailrace {
namespace {

constexpr RetryPolicy kReconnectPolicy{.initial_delay = Duration(100),
                                       .max_delay = Duration(10'000)};
constexpr Duration kRetryTimeout(30'000);
constexpr Duration kFirstConnectionTimeout(3'000);

}  // namespace

void RunWithReconnect(const Context& context, const std::function<bool()>& attempt,
                      const std::function<RetryState(const Error&)>& get_state,
                      const std::function<std::string(const Error&)>& before_wait) {
  std::optional<int64_t> progress;
  Clock::time_point failing_since;
  for (int failure_count = 0;;) {
    try {
      if (attempt()) return;
    } catch (const Error& error) {
      const RetryState state = get_state(error);
      const bool is_transient = error.kind() == ErrorKind::kTransient ||
                                (error.kind() == ErrorKind::kFenced && state.is_relocking);
      if (!is_transient || !state.is_retryable) throw;
      if (progress != state.progress) {
        progress = state.progress;
        failing_since = Clock::now();
        failure_count = 0;
      }
      const Duration timeout = state.has_connected ? kRetryTimeout : kFirstConnectionTimeout;
      if (state.has_timeout && Clock::now() - failing_since >= timeout) throw;

      const std::string suffix = before_wait ? before_wait(error) : "";
      const Duration delay = kReconnectPolicy.GetDelay(++failure_count);
      const Diagnostic& cause = error.diagnostics().front();
      context.log->Warn(fmt::format("{}; retrying in {}{}",
                                    Diagnostic{cause.message, cause.location}.ToString(),
                                    FormatDuration(delay), suffix));
      context.Sleep(delay);
    }
  }
}

}  // namespace tailrace
