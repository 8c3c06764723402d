#include "connectors/duckdb/database.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::duckdb {
namespace {

namespace fs = std::filesystem;

constexpr auto kRowErrorMessages = std::to_array<std::string_view>(
    {"Constraint Error", "Conversion Error", "Out of Range Error", "constraint violation"});

Error ToError(const io::AdbcException& failure) {
  std::string_view message = failure.what();
  message = TruncateUtf8(message.substr(0, message.find('\n')), 500);
  Diagnostic problem{.message = fmt::format("DuckDB error: {}", message)};
  if (std::ranges::any_of(kRowErrorMessages, [&](auto text) { return message.contains(text); })) {
    problem.hint = kRejectedRowHint;
    problem.conflict = message.contains("uplicate key") || message.contains("foreign key");
    return {ErrorKind::kRow, problem};
  }
  if (!message.contains("No space left")) return {ErrorKind::kFatal, problem};
  problem.code = ErrorCode::kDiskFull;
  return {ErrorKind::kTransient, problem};
}

template <typename Work>
auto TranslateErrors(const Work& operation) {
  try {
    return operation();
  } catch (const io::AdbcException& failure) {
    throw ToError(failure);
  }
}

// The address of `file` makes the temporary directory unique among the engines of this process.
io::AdbcSession StartEngine(const fs::path& file) {
  return io::AdbcSession({{"driver", "duckdb"},
                          {"entrypoint", "duckdb_adbc_init"},
                          {"autoinstall_known_extensions", "false"},
                          {"autoload_known_extensions", "false"},
                          {"temp_directory", fmt::format("{}.tmp-{}-{}", file.string(), getpid(),
                                                         static_cast<const void*>(&file))}});
}

std::string BuildAttachSql(const std::string& path, sql::AccessMode access) {
  return fmt::format("ATTACH {} AS {} (TYPE duckdb{})", QuoteWith(path, '\''), kCatalog,
                     access == sql::AccessMode::kRead ? ", READ_ONLY" : "");
}

const char* GetAttachHint(std::string_view message, sql::AccessMode access) {
  if (message.contains("version number") || message.contains("newer version"))
    return "upgrade tailrace, or export the file with the DuckDB that created it";
  if (message.contains("not a valid DuckDB")) return "name a DuckDB database file";
  return access == sql::AccessMode::kWrite
             ? "name a DuckDB file that this user may write, or a new one"
             : "name a DuckDB file that this user may read";
}

}  // namespace

Database::Database(fs::path file, Context context)
    : file_(std::move(file)),
      context_(std::move(context)),
      session_(TranslateErrors([&] { return StartEngine(file_); })) {
  // Otherwise every Detach() would rewrite what the cycle touched.
  Execute("PRAGMA disable_checkpoint_on_shutdown");
  Execute("SET TimeZone = 'UTC'");
}

bool Database::TryAttach(sql::AccessMode access) {
  if (attached_) return true;
  const Clock::time_point start_time = Clock::now();
  std::unique_ptr<InProcessFileLock> file_lock = InProcessFileLock::TryAcquire(file_, access);
  lock_holder_ = "held by another pipeline of this process";
  if (!file_lock) return false;
  if (access == sql::AccessMode::kWrite && !fs::exists(file_)) CreateFile();
  try {
    session_.Execute(fs::exists(file_) ? BuildAttachSql(file_, access)
                                       : BuildAttachSql(":memory:", sql::AccessMode::kWrite));
  } catch (const io::AdbcException& failure) {
    const std::string_view message = failure.what();
    if (!message.contains("Could not set lock")) {
      const Error error = ToError(failure);
      throw Error(error.kind(),
                  {.message = error.diagnostics()[0].message,
                   .hint = GetAttachHint(message, access),
                   .code = error.kind() == ErrorKind::kTransient ? ErrorCode::kDiskFull
                                                                 : ErrorCode::kFileAccess});
    }
    const size_t from = std::min(message.find("held in "), message.size());
    lock_holder_ = message.substr(from, message.find(')', from) + 1 - from);
    return false;
  }
  attached_ = access;
  file_lock_ = std::move(file_lock);
  // The names in a trigger's body are resolved in the default catalog.
  if (context_.Allows(Risk::kTargetTriggers)) Execute(fmt::format("USE {}", kCatalog));
  attach_time_ += Clock::now() - start_time;
  return true;
}

void Database::Attach(sql::AccessMode access) {
  for (SlowWaitTimer wait_timer; !TryAttach(access); context_.Sleep(Duration(20))) {
    if (!wait_timer.ShouldLog()) continue;
    context_.log->Info(
        fmt::format("waiting for another process to close {} {}", file_.string(),
                    lock_holder_.empty() ? "" : "(its lock is " + lock_holder_ + ")"));
  }
}

void Database::Detach() {
  if (!attached_) return;

  // Each attach replays DuckDB's WAL. Checkpoints once the total replay time exceeds the cost of a
  // checkpoint.
  if (attached_ == sql::AccessMode::kWrite && attach_time_ > checkpoint_cost_) Checkpoint();
  if (context_.Allows(Risk::kTargetTriggers)) Execute("USE memory");
  Execute(fmt::format("DETACH {}", kCatalog));
  attached_.reset();
  file_lock_.reset();
}

void Database::TryCheckpoint() {
  if (attached_ || !fs::exists(file_.string() + ".wal") || !TryAttach(sql::AccessMode::kWrite))
    return;
  Checkpoint();
  Detach();
}

void Database::Checkpoint() {
  const Clock::time_point start_time = Clock::now();
  Execute(fmt::format("CHECKPOINT {}", kCatalog));
  checkpoint_cost_ = std::max<Clock::duration>(Clock::now() - start_time, Duration(50));
  attach_time_ = {};
}

// Creates the file under a temporary name first, so that a crash cannot leave a file without its
// header.
void Database::CreateFile() {
  const fs::path temporary_path =
      file_.parent_path() / fmt::format("_tailrace-{}-{}.new", file_.filename().string(), getpid());
  fs::remove(temporary_path);
  // Every DuckDB 1.x can read this storage version.
  Execute(fmt::format("ATTACH {} AS {} (TYPE duckdb, STORAGE_VERSION 'v1.0.0')",
                      QuoteWith(temporary_path.string(), '\''), kCatalog));
  Execute(fmt::format("DETACH {}", kCatalog));
  // A hard link, unlike a rename, does not replace a file that another pipeline created first.
  std::error_code link_error;
  fs::create_hard_link(temporary_path, file_, link_error);
  if (link_error && !fs::exists(file_)) fs::rename(temporary_path, file_);
  fs::remove(temporary_path);
}

int64_t Database::Execute(const std::string& sql) {
  // Prepared statements would keep the file open, or outlive a table that is dropped or rolled
  // back.
  session_.ClearPreparedStatements();
  return TranslateErrors([&] { return session_.Execute(sql); });
}

int64_t Database::ExecutePrepared(const std::string& sql, columnar::OwnedArrowStream& parameters) {
  return TranslateErrors([&] { return session_.ExecutePrepared(sql, parameters); });
}

sql::TextRows Database::Query(const std::string& sql) {
  return TranslateErrors([&] { return session_.Query(sql); });
}

void Database::Select(const std::string& sql, columnar::OwnedArrowStream& rows) {
  TranslateErrors([&] { session_.Select(sql, rows); });
}

void Database::Ingest(const std::string& temporary_table, columnar::OwnedArrowStream& stream) {
  TranslateErrors([&] { session_.IngestTemporary(temporary_table, stream); });
}

}  // namespace tailrace::duckdb
