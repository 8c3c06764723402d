#include "connectors/duckdb/file_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <mutex>

namespace tailrace::duckdb {
namespace {

struct LockHolders {
  sql::AccessMode access;
  int count = 0;
  // Holds the readers' OFD lock, which only closing this descriptor releases.
  int read_lock_fd = -1;
};

// One per process, like the POSIX lock that it supplements.
struct LockRegistry {
  std::mutex mutex;
  std::map<std::filesystem::path, LockHolders> by_file;

  static LockRegistry& Get() {
    static LockRegistry registry;
    return registry;
  }
};

// Returns -1 on failure; DuckDB's attach then reports the reason.
int LockForReading(const std::filesystem::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  struct flock whole_file{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (descriptor < 0 || fcntl(descriptor, F_OFD_SETLK, &whole_file) == 0) return descriptor;
  close(descriptor);
  return -1;
}

}  // namespace

std::unique_ptr<InProcessFileLock> InProcessFileLock::TryAcquire(const std::filesystem::path& file,
                                                                 sql::AccessMode access) {
  LockRegistry& registry = LockRegistry::Get();
  const std::scoped_lock lock(registry.mutex);
  LockHolders& holders = registry.by_file.try_emplace(file, access).first->second;
  const bool is_shared =
      access == sql::AccessMode::kRead && holders.access == sql::AccessMode::kRead;
  if (holders.count > 0 && (!is_shared || holders.read_lock_fd < 0)) return nullptr;
  if (holders.count++ == 0 && is_shared) holders.read_lock_fd = LockForReading(file);
  return std::make_unique<InProcessFileLock>(file);
}

InProcessFileLock::~InProcessFileLock() {
  LockRegistry& registry = LockRegistry::Get();
  const std::scoped_lock lock(registry.mutex);
  LockHolders& holders = registry.by_file.at(file_);
  if (--holders.count > 0) return;
  if (holders.read_lock_fd >= 0) close(holders.read_lock_fd);
  registry.by_file.erase(file_);
}

}  // namespace tailrace::duckdb
