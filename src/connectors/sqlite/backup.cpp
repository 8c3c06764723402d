#include "connectors/sqlite/backup.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tailrace::sqlite {
namespace {

constexpr int kInitialStepPages = 1024;
constexpr int kMaxStepPages = 1 << 28;

}  // namespace

std::unique_ptr<Database> CreateBackup(Database& source, const Context& context) {
  // To SQLite, the empty path is a private temporary file.
  auto copy = std::make_unique<Database>("", sql::AccessMode::kWrite, context);
  copy->Execute("PRAGMA journal_mode = OFF");
  const std::unique_ptr<sqlite3_backup, decltype(&sqlite3_backup_finish)> backup(
      sqlite3_backup_init(copy->handle(), "main", source.handle(), "main"), sqlite3_backup_finish);
  if (!backup) copy->Check(sqlite3_errcode(copy->handle()));
  int step_pages = kInitialStepPages;
  int copied_pages = 0;
  int code = SQLITE_OK;
  while ((code = sqlite3_backup_step(backup.get(), step_pages)) == SQLITE_OK) {
    // A write to the source restarts the backup. Longer steps guarantee that it ends.
    const int previous_pages =
        std::exchange(copied_pages, sqlite3_backup_pagecount(backup.get()) -
                                        sqlite3_backup_remaining(backup.get()));
    if (copied_pages < previous_pages + step_pages)
      step_pages = std::min(step_pages * 4, kMaxStepPages);
    context.ThrowIfStopped();
  }
  if (code == SQLITE_DONE) return copy;
  context.ThrowIfStopped();
  throw Error(
      ErrorKind::kFatal,
      {.message = fmt::format("cannot make the temporary backup of the SQLite file that keeps "
                              "its writers from being blocked: {}",
                              sqlite3_errstr(code)),
       .hint = "set TMPDIR to a directory with enough free space for the file, run PRAGMA "
               "journal_mode = WAL on the database, or add " +
               FormatAllowOption(Risk::kBlockingReads),
       .code = ErrorCode::kFileAccess});
}

}  // namespace tailrace::sqlite
