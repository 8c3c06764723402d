#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "io/lock_file.h"
#include "odbc/connection.h"
#include "odbc/dialect.h"

namespace tailrace::odbc {

// Session-scoped locks. If the server has none, lock files are used, which cover only one machine;
// the checkpoint's compare-and-set then fences the processes of other machines.
class SessionLocks {
 public:
  // `target_id` uniquely identifies the target. `connection` and `dialect` must outlive this
  // object.
  SessionLocks(Connection& connection, const Dialect& dialect, const std::string& target_id)
      : connection_(connection),
        dialect_(dialect),
        lock_file_prefix_(io::GetLockFileStem(target_id)) {}

  bool TryAcquire(const std::string& name);
  void Release(const std::string& name);
  bool IsHeld(const std::string& name);

 private:
  [[nodiscard]] std::string BuildSql(LockAction action, const std::string& name) const;

  Connection& connection_;
  const Dialect& dialect_;
  const std::filesystem::path lock_file_prefix_;
  const bool on_server_ = !BuildSql(LockAction::kTest, "").empty();
  io::LockFileSet files_;
  std::set<std::string> held_;  // Server locks are reentrant, so each is acquired only once.
};

}  // namespace tailrace::odbc
