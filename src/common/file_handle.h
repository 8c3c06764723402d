#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/error.h"

namespace tailrace {

// Returns TMPDIR, or /tmp if it is unset or empty.
std::string GetTemporaryDirectory();

// Returns a fatal Error with the message "cannot VERB PATH: cause".
Error MakeFileError(const char* verb, const std::filesystem::path& path, int cause = errno);

// Owns the descriptor of an open file or directory. Failures throw fatal Errors that name the path.
class FileHandle {
 public:
  FileHandle(const std::filesystem::path& path, int flags);
  // Opens `path` for reading. Returns nullopt if it does not exist.
  static std::optional<FileHandle> OpenIfExists(const std::filesystem::path& path);
  // Creates an unlinked file in TMPDIR, which cannot outlive the process.
  static FileHandle CreateTemporary();

  FileHandle(FileHandle&& other) noexcept;
  FileHandle& operator=(FileHandle&& other) noexcept;
  ~FileHandle();

  [[nodiscard]] int get() const { return fd_; }
  // Returns a /proc path by which this process can reopen the file.
  [[nodiscard]] std::string proc_path() const;
  [[nodiscard]] uint64_t size() const;

  void Write(std::string_view bytes) const;
  // Appends the `size` bytes at `offset` to `out`.
  void Read(uint64_t offset, size_t size, std::string& out) const;
  void Sync() const;

 private:
  FileHandle() = default;
  [[noreturn]] void ThrowIoError(const char* verb) const;

  std::filesystem::path path_;  // Empty for a temporary file.
  int fd_ = -1;
};

}  // namespace tailrace
