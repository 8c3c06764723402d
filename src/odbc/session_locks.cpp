#include "odbc/session_locks.h"

#include <fmt/format.h>

#include "common/bytes.h"

namespace tailrace::odbc {

bool SessionLocks::TryAcquire(const std::string& name) {
  if (!on_server_) return files_.TryLock(lock_file_prefix_, name);
  if (!held_.contains(name) && connection_.QueryScalar(BuildSql(LockAction::kAcquire, name)) == "1")
    held_.insert(name);
  return held_.contains(name);
}

void SessionLocks::Release(const std::string& name) {
  files_.Unlock(name);
  if (held_.erase(name) > 0) connection_.Execute(BuildSql(LockAction::kRelease, name));
}

bool SessionLocks::IsHeld(const std::string& name) {
  if (!on_server_) return io::LockFile::IsLocked(lock_file_prefix_, name);
  return held_.contains(name) || connection_.QueryScalar(BuildSql(LockAction::kTest, name)) == "1";
}

std::string SessionLocks::BuildSql(LockAction action, const std::string& name) const {
  return dialect_.BuildLockSql(action, fmt::format("tailrace/{:016x}", StableHash(name)));
}

}  // namespace tailrace::odbc
