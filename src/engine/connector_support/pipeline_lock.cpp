#include "engine/connector_support/pipeline_lock.h"

#include <fmt/format.h>

namespace tailrace {

void WaitForPipelineLock(const std::function<bool()>& try_lock, const std::string& pipeline,
                         const TargetInfo& target, const Context& context) {
  // The server needs some time to release the lock of a process that was just killed.
  constexpr Duration kPipelineLockTimeout(5000);
  for (SlowWaitTimer timer; !try_lock(); context.Sleep(Duration(25))) {
    if (timer.ShouldLog()) {
      context.log->Info(fmt::format("waiting for the process that runs pipeline '{}'", pipeline));
    }
    if (timer.elapsed() < kPipelineLockTimeout) continue;
    throw Error(ErrorKind::kFenced,
                {.message = fmt::format("another process is already running pipeline '{}' into {}",
                                        pipeline, target.display_name),
                 .hint = "stop that process first, or give a second pipeline its own --name"});
  }
}

void RemoveStaleLagLock(LockService& locks) {
  if (locks.TryLock(AdvisoryLockKind::kLagging)) locks.Unlock(AdvisoryLockKind::kLagging);
}

Error MakeFencedError(const std::string& pipeline) {
  return {
      ErrorKind::kFenced,
      Diagnostic{.message = fmt::format(
                     "another process has changed pipeline '{}', so this one wrote nothing more",
                     pipeline),
                 .hint = "run one process per pipeline"}};
}

}  // namespace tailrace
