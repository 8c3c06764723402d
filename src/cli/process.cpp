#include "cli/process.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>

#include "common/environment_variables.h"
#include "common/strings.h"

namespace tailrace::cli {

void StopOnSignals(const std::stop_source& stop) {
  // The pipeline keeps running if the reader of its log exits.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A write then fails with EFBIG, which is reported.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([stop, signals] {
    int signal = 0;
    sigwait(&signals, &signal);
    stop.request_stop();
    // `timeout` and terminals may deliver one signal twice, to the process and to its group.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    const timespec zero_timeout{};
    while (sigtimedwait(&signals, nullptr, &zero_timeout) > 0) {
    }
    sigwait(&signals, &signal);
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::function<void(std::string_view)> MakeFailpointHandler() {
  std::vector<std::string> parts = Split(GetEnvironmentVariable({"TAILRACE_FAILPOINT"}), ':');
  parts.resize(2);
  const auto remaining_hits =
      std::make_shared<std::atomic<int>>(ToNumber<int>(parts[1]).value_or(1));
  return [failpoint_name = parts[0], remaining_hits](std::string_view name) {
    if ((name != failpoint_name && failpoint_name != "any") || --*remaining_hits != 0) return;
    fmt::print(stderr, "killed at failpoint {}\n", name);
    std::raise(SIGKILL);
  };
}

}  // namespace tailrace::cli
