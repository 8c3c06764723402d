#pragma once

#include <string>

#include "connectors/duckdb/database.h"

namespace tailrace::duckdb {

// A private, consistent copy of a database file in TMPDIR. Reading it does not block writers of the
// original.
class Backup {
 public:
  // Waits while another process has the file of `source`, which must be detached, open for writing.
  Backup(Database& source, const Context& context);

  // The backup is attached, and its files are unlinked, so they cannot outlive the process.
  Database& database() { return database_; }

 private:
  // A directory that only its owner can access. It is removed with its contents.
  struct TemporaryDirectory {
    TemporaryDirectory();
    TemporaryDirectory(const TemporaryDirectory&) = delete;
    TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
    ~TemporaryDirectory();

    std::string path;
  };

  const TemporaryDirectory directory_;
  Database database_;
};

}  // namespace tailrace::duckdb
