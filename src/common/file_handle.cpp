#include "common/file_handle.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>
#include <utility>

namespace tailrace {

std::string GetTemporaryDirectory() {
  const char* directory = std::getenv("TMPDIR");
  return directory != nullptr && *directory != '\0' ? directory : "/tmp";
}

Error MakeFileError(const char* verb, const std::filesystem::path& path, int cause) {
  return {
      ErrorKind::kFatal,
      Diagnostic{.message = fmt::format("cannot {} {}: {}", verb, path.string(),
                                        std::generic_category().message(cause)),
                 .hint = "check the path, this user's permissions on it, and the free disk space",
                 .code = cause == ENOSPC ? ErrorCode::kDiskFull : ErrorCode::kFileAccess}};
}

FileHandle::FileHandle(const std::filesystem::path& path, int flags)
    : path_(path), fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (fd_ < 0) ThrowIoError("open");
}

std::optional<FileHandle> FileHandle::OpenIfExists(const std::filesystem::path& path) {
  FileHandle file;
  file.path_ = path;
  file.fd_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file.fd_ >= 0) return file;
  if (errno != ENOENT) file.ThrowIoError("open");
  return std::nullopt;
}

FileHandle FileHandle::CreateTemporary() {
  std::string path = GetTemporaryDirectory() + "/_tailrace-XXXXXX";
  FileHandle file;
  file.fd_ = mkostemp(path.data(), O_CLOEXEC);
  if (file.fd_ < 0) file.ThrowIoError("create");
  unlink(path.c_str());
  return file;
}

FileHandle::FileHandle(FileHandle&& other) noexcept
    : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)) {}

FileHandle& FileHandle::operator=(FileHandle&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(fd_, other.fd_);
  return *this;
}

FileHandle::~FileHandle() {
  if (fd_ >= 0) close(fd_);
}

std::string FileHandle::proc_path() const { return fmt::format("/proc/self/fd/{}", fd_); }

uint64_t FileHandle::size() const {
  struct stat status{};
  if (fstat(fd_, &status) != 0) ThrowIoError("read");
  return status.st_size;
}

void FileHandle::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(fd_, std::to_address(bytes.begin()), bytes.size());
    if (count <= 0) ThrowIoError("write");
    bytes.remove_prefix(count);
  }
}

void FileHandle::Read(uint64_t offset, size_t size, std::string& out) const {
  const size_t start = out.size();
  out.resize(start + size);
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pread(fd_, &out[start + done], size - done, static_cast<off_t>(offset + done));
    if (count == 0) errno = ENODATA;
    if (count <= 0) ThrowIoError("read");
    done += count;
  }
}

void FileHandle::Sync() const {
  if (fsync(fd_) != 0) ThrowIoError("write");
}

void FileHandle::ThrowIoError(const char* verb) const {
  if (!path_.empty()) throw MakeFileError(verb, path_);
  const std::string cause = std::generic_category().message(errno);
  throw Error(ErrorKind::kFatal,
              {.message = fmt::format("cannot use a temporary file in {}: {}",
                                      GetTemporaryDirectory(), cause),
               .hint = "set TMPDIR to a writable directory with enough free space",
               .code = ErrorCode::kFileAccess});
}

}  // namespace tailrace
