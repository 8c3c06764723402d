#include "io/file_lock_service.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/file_handle.h"
#include "common/random_id.h"

namespace tailrace::io {

FileLockService::FileLockService(std::filesystem::path stem, std::string pipeline)
    : stem_(std::move(stem)),
      pipeline_(std::move(pipeline)),
      pause_path_(stem_.parent_path() / fmt::format("_tailrace-{}-{:016x}.pause",
                                                    stem_.filename().string(),
                                                    StableHash(pipeline_))) {}

FileLockService::~FileLockService() {
  files_ = {};
  if (created_directory_) rmdir(stem_.parent_path().c_str());
}

bool FileLockService::TryLock(AdvisoryLockKind kind) {
  std::error_code error;
  if (std::filesystem::create_directories(stem_.parent_path(), error)) created_directory_ = true;
  if (error) throw MakeFileError("create", stem_.parent_path(), error.value());
  return files_.TryLock(stem_, GetLockName(kind, pipeline_));
}

void FileLockService::PutPauseRequest(const std::string& position) {
  const std::string temporary_path = pause_path_ + GenerateRandomId();
  FileHandle(temporary_path, O_WRONLY | O_CREAT | O_EXCL).Write(position);
  if (rename(temporary_path.c_str(), pause_path_.c_str()) != 0)
    throw MakeFileError("write", pause_path_);
}

std::optional<std::string> FileLockService::GetPauseRequest() {
  const std::optional<FileHandle> file = FileHandle::OpenIfExists(pause_path_);
  if (!file) return std::nullopt;
  std::string position;
  file->Read(0, file->size(), position);
  return position;
}

void FileLockService::ClearPauseRequest() { unlink(pause_path_.c_str()); }

}  // namespace tailrace::io
