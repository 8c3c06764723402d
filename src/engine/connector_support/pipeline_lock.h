#pragma once

#include <functional>
#include <string>

#include "common/context.h"
#include "model/spi/target.h"

namespace tailrace {

// Calls `try_lock` until it succeeds. Throws ErrorKind::kFenced after 5 s.
void WaitForPipelineLock(const std::function<bool()>& try_lock, const std::string& pipeline,
                         const TargetInfo& target, const Context& context);

// Removes the lag lock file that a killed process may have left.
void RemoveStaleLagLock(LockService& locks);

// Returns the error for a commit that finds the pipeline's state modified by another process.
Error MakeFencedError(const std::string& pipeline);

}  // namespace tailrace
