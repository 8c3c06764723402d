#pragma once

#include <filesystem>
#include <string>

#include "io/lock_file.h"
#include "model/spi/lock_service.h"

namespace tailrace::io {

// Implements the locks and the pause request as files, for a target that has no locks of its own.
// They reach only the processes that share the file system.
class FileLockService final : public LockService {
 public:
  // The files are named after `stem`, and are created in its directory. The first lock creates that
  // directory if necessary, and the destructor then removes it if it is empty.
  FileLockService(std::filesystem::path stem, std::string pipeline);
  ~FileLockService() override;

  bool TryLock(AdvisoryLockKind kind) override;
  void Unlock(AdvisoryLockKind kind) override { files_.Unlock(GetLockName(kind, pipeline_)); }
  bool IsLocked(AdvisoryLockKind kind) override { return IsLocked(kind, pipeline_); }
  [[nodiscard]] bool IsLocked(AdvisoryLockKind kind, const std::string& pipeline) const {
    return LockFile::IsLocked(stem_, GetLockName(kind, pipeline));
  }

  void PutPauseRequest(const std::string& position) override;
  std::optional<std::string> GetPauseRequest() override;
  void ClearPauseRequest() override;

 private:
  const std::filesystem::path stem_;
  const std::string pipeline_;
  const std::string pause_path_;
  LockFileSet files_;
  bool created_directory_ = false;
};

}  // namespace tailrace::io
