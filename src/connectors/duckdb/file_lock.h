#pragma once

#include <filesystem>
#include <memory>

#include "sql/spi/session.h"

namespace tailrace::duckdb {

// An in-process reader-writer lock that allows one engine to attach a file. DuckDB's own lock is
// per process: it does not exclude other engines in the process, and the first engine to close the
// file releases it for all.
class InProcessFileLock {
 public:
  // Returns null if `file` is locked for writing, or if `access` is kWrite and `file` is locked for
  // reading.
  static std::unique_ptr<InProcessFileLock> TryAcquire(const std::filesystem::path& file,
                                                       sql::AccessMode access);

  explicit InProcessFileLock(std::filesystem::path file) : file_(std::move(file)) {}
  InProcessFileLock(const InProcessFileLock&) = delete;
  InProcessFileLock& operator=(const InProcessFileLock&) = delete;
  ~InProcessFileLock();

 private:
  const std::filesystem::path file_;
};

}  // namespace tailrace::duckdb
