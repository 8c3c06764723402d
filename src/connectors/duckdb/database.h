#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "columnar/adbc_session.h"
#include "common/context.h"
#include "connectors/duckdb/file_lock.h"
#include "sql/spi/session.h"

namespace tailrace::duckdb {

// The name under which the file is attached.
inline constexpr const char* kCatalog = "_tailrace_file";

// An embedded DuckDB. DuckDB locks a file while it is open, so the file is attached only when
// needed, to an in-memory engine that holds the temporary tables.
class Database {
 public:
  Database(std::filesystem::path file, Context context);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  // Returns false if another process or engine has locked the file.
  bool TryAttach(sql::AccessMode access);
  void Attach(sql::AccessMode access);
  void Detach();
  // Checkpoints DuckDB's WAL into the file, unless the file is in use.
  void TryCheckpoint();

  int64_t Execute(const std::string& sql);
  int64_t ExecutePrepared(const std::string& sql, columnar::OwnedArrowStream& parameters);

  sql::TextRows Query(const std::string& sql);
  bool HasRows(const std::string& sql) { return !Query(sql).empty(); }
  // No other statement may run until `rows` is released.
  void Select(const std::string& sql, columnar::OwnedArrowStream& rows);
  void Ingest(const std::string& temporary_table, columnar::OwnedArrowStream& stream);

 private:
  void CreateFile();
  void Checkpoint();

  const std::filesystem::path file_;
  const Context context_;
  std::unique_ptr<InProcessFileLock> file_lock_;  // Must outlive the engine's own lock on the file.
  io::AdbcSession session_;
  std::optional<sql::AccessMode> attached_;
  std::string lock_holder_;        // Describes the holder when the last attach failed.
  Clock::duration attach_time_{};  // Since the last checkpoint.
  Clock::duration checkpoint_cost_ = Duration(200);
};

}  // namespace tailrace::duckdb
