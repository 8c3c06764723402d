#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tailrace {

enum class AdvisoryLockKind : uint8_t { kPipeline, kPauseRequested, kPaused, kAltering, kLagging };

// The advisory locks and the pause request by which the processes of one pipeline signal each
// other. A lock is released when its holder exits. Use it outside a transaction.
class LockService {
 public:
  virtual ~LockService() = default;

  // Returns false if another process holds the lock.
  virtual bool TryLock(AdvisoryLockKind kind) = 0;
  virtual void Unlock(AdvisoryLockKind kind) = 0;
  virtual bool IsLocked(AdvisoryLockKind kind) = 0;
  // For targets where a later lock holder fences the earlier one: throws kFenced if that has
  // happened. Does not block and needs no ConnectionLease, but only one thread may call it.
  virtual void ThrowIfFenced() {}

  // A pause request is the serialized position to which `verify` asks a paused `sync` to advance.
  virtual void PutPauseRequest(const std::string& position) = 0;
  virtual std::optional<std::string> GetPauseRequest() = 0;
  virtual void ClearPauseRequest() = 0;
};

// For a target without locks, whose pipelines cannot be paused.
class NullLockService : public LockService {
 public:
  bool TryLock(AdvisoryLockKind /*kind*/) override { return false; }
  void Unlock(AdvisoryLockKind /*kind*/) override {}
  bool IsLocked(AdvisoryLockKind /*kind*/) override { return false; }
  void PutPauseRequest(const std::string& /*position*/) override {}
  std::optional<std::string> GetPauseRequest() override { return std::nullopt; }
  void ClearPauseRequest() override {}
};

// Returns the name of an advisory lock, for targets that have named locks.
inline std::string GetLockName(AdvisoryLockKind kind, const std::string& pipeline) {
  if (kind == AdvisoryLockKind::kPipeline) return pipeline;
  if (kind == AdvisoryLockKind::kAltering) return "_tailrace_altering/" + pipeline;
  if (kind == AdvisoryLockKind::kLagging) return "_tailrace_lagging/" + pipeline;
  return (kind == AdvisoryLockKind::kPaused ? "_tailrace_paused/" : "_tailrace_pause/") + pipeline;
}

}  // namespace tailrace
