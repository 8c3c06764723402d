#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/state/pipeline_state.h"

namespace tailrace::io {

// A lock file next to the database, held while a pipeline runs. It excludes a second process, and
// exposes the last committed state to `status` while the database file itself is locked.
class LockFile {
 public:
  // Returns null if another process holds the lock.
  static std::unique_ptr<LockFile> TryLock(const std::filesystem::path& database,
                                           const std::string& pipeline);
  static bool IsLocked(const std::filesystem::path& database, const std::string& pipeline);
  // Returns the states last published by the running pipelines.
  static std::vector<PipelineState> ReadPublishedStates(const std::filesystem::path& database);

  LockFile(std::filesystem::path path, int descriptor);
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile();

  void PublishState(const PipelineState& state);

 private:
  const std::filesystem::path path_;
  const int descriptor_;
  std::vector<TableState> published_tables_;
  std::string tables_text_;
};

// Returns a path to name lock files after, for a target that is not a file. `target_id` uniquely
// identifies the target.
std::filesystem::path GetLockFileStem(const std::string& target_id);

// Marks the run with this random ID as alive on this machine. Returns null if already locked.
inline std::unique_ptr<LockFile> LockRun(const std::string& run_id) {
  return LockFile::TryLock(std::filesystem::temp_directory_path() / "run", run_id);
}

// The lock files that one connection holds, by name.
class LockFileSet {
 public:
  bool TryLock(const std::filesystem::path& database, const std::string& name) {
    std::unique_ptr<LockFile>& file = files_[name];
    if (!file) file = LockFile::TryLock(database, name);
    return file != nullptr;
  }
  void Unlock(const std::string& name) { files_.erase(name); }
  // Does nothing unless the pipeline's lock is held.
  void PublishState(const PipelineState& state) {
    if (const std::unique_ptr<LockFile>& file = files_[state.name]) file->PublishState(state);
  }

 private:
  std::map<std::string, std::unique_ptr<LockFile>> files_;
};

}  // namespace tailrace::io
