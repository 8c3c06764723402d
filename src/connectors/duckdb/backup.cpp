#include "connectors/duckdb/backup.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ranges>
#include <system_error>
#include <utility>

#include "common/file_handle.h"
#include "common/map_to_vector.h"

namespace tailrace::duckdb {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxUnlockedAttempts = 3;
// The database file, its write-ahead log, and the logs that an interrupted checkpoint leaves.
constexpr std::array kFileSuffixes{"", ".wal", ".wal.checkpoint", ".wal.recovery"};

void ThrowIfBackupFailed(const std::error_code& error) {
  if (!error) return;
  throw Error(
      ErrorKind::kFatal,
      {.message = "cannot make the temporary backup of the DuckDB file that keeps its writers "
                  "from being locked out: " +
                  error.message(),
       .hint = "set TMPDIR to a directory with room for the file, or add " +
               FormatAllowOption(Risk::kBlockingReads),
       .code = ErrorCode::kFileAccess});
}

// Returns each file's modification time and size, or constants for a missing file.
auto ReadFileVersions(const fs::path& file) {
  return MapToVector(kFileSuffixes, [&](const char* suffix) {
    const fs::path path = file.string() + suffix;
    std::error_code ignored;
    return std::pair(fs::last_write_time(path, ignored), fs::file_size(path, ignored));
  });
}

void RemoveFiles(const fs::path& file) {
  std::error_code ignored;
  for (const char* suffix : kFileSuffixes) fs::remove(file.string() + suffix, ignored);
}

void CopyFiles(const fs::path& from, const fs::path& to) {
  RemoveFiles(to);
  // The main file is last, because closing it releases this process's lock on it.
  for (const char* suffix : kFileSuffixes | std::views::reverse) {
    std::error_code error;
    fs::copy_file(from.string() + suffix, to.string() + suffix, error);
    if (error != std::errc::no_such_file_or_directory) ThrowIfBackupFailed(error);
  }
}

// Returns false if a writer has changed the files meanwhile.
bool TryCopyWithoutLock(Database& source, const fs::path& to) {
  source.Attach(sql::AccessMode::kRead);  // No write is in progress when the versions are read.
  const auto versions = ReadFileVersions(source.file());
  source.Detach();
  // This takes no file lock. It excludes this process's engines, because a close() would release
  // their file lock.
  const auto share = InProcessFileLock::TryAcquire(source.file(), sql::AccessMode::kWrite);
  if (!share) return false;
  CopyFiles(source.file(), to);
  return ReadFileVersions(source.file()) == versions;
}

}  // namespace

Backup::TemporaryDirectory::TemporaryDirectory()
    : path(GetTemporaryDirectory() + "/_tailrace-XXXXXX") {
  if (mkdtemp(path.data()) == nullptr) ThrowIfBackupFailed({errno, std::generic_category()});
}

Backup::TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

Backup::Backup(Database& source, const Context& context)
    : database_(directory_.path + "/backup.duckdb", context) {
  for (int attempt = 1; !TryCopyWithoutLock(source, database_.file()); ++attempt) {
    context.ThrowIfStopped();
    if (attempt < kMaxUnlockedAttempts) continue;
    source.Attach(sql::AccessMode::kRead);
    CopyFiles(source.file(), database_.file());
    source.Detach();
    break;
  }
  database_.Attach(sql::AccessMode::kRead);
  RemoveFiles(database_.file());
}

}  // namespace tailrace::duckdb
