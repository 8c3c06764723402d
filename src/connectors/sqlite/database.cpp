#include "connectors/sqlite/database.h"

#include <fmt/format.h>

#include <thread>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::sqlite {
namespace {

constexpr int kStepsBetweenStopChecks = 100'000;

Error ToError(int code, std::string_view message, const std::filesystem::path& file) {
  Diagnostic problem{.message = fmt::format("SQLite error: {}", TruncateUtf8(message, 500))};
  if (code == SQLITE_CORRUPT_VTAB) {
    problem.hint =
        "a full-text index is out of date; run INSERT INTO name(name) VALUES ('rebuild')";
    return {ErrorKind::kFatal, problem};
  }
  switch (code & 0xFF) {
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
    case SQLITE_TOOBIG:
      problem.hint = kRejectedRowHint;
      problem.conflict = code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_UNIQUE ||
                         code == SQLITE_CONSTRAINT_ROWID || message.starts_with("FOREIGN KEY");
      return {ErrorKind::kRow, problem};
    case SQLITE_FULL:
      problem.code = ErrorCode::kDiskFull;
      [[fallthrough]];
    case SQLITE_BUSY:
      return {ErrorKind::kTransient, problem};
    case SQLITE_CANTOPEN:
    case SQLITE_NOTADB:
    case SQLITE_READONLY:
    case SQLITE_CORRUPT:
      problem.message += fmt::format(" ({})", file.string());
      problem.hint =
          "check that the file is a SQLite database, and this user's permissions on the file and "
          "its directory";
      problem.code = ErrorCode::kFileAccess;
      [[fallthrough]];
    default:
      return {ErrorKind::kFatal, problem};
  }
}

}  // namespace

Database::Database(std::filesystem::path file, sql::AccessMode access, Context context)
    : file_(std::move(file)),
      context_(std::move(context)),
      in_memory_(access == sql::AccessMode::kRead && !std::filesystem::exists(file_)) {
  sqlite3* handle = nullptr;
  // Even a reader needs write access, to roll back the journal of a crashed process.
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE |
                    (access == sql::AccessMode::kWrite ? SQLITE_OPEN_CREATE : 0);
  const int code =
      sqlite3_open_v2(in_memory_ ? ":memory:" : file_.c_str(), &handle, flags, nullptr);
  handle_.reset(handle);
  Check(code);
  sqlite3_busy_handler(
      handle,
      [](void* self, int attempts) {
        return static_cast<Database*>(self)->HandleBusy(attempts) ? 1 : 0;
      },
      this);
  sqlite3_progress_handler(
      handle, kStepsBetweenStopChecks,
      [](void* self) { return static_cast<Database*>(self)->IsStopRequested() ? 1 : 0; }, this);
}

bool Database::HandleBusy(int attempts) {
  if (attempts == 0) wait_timer_ = {};
  if (wait_timer_.ShouldLog())
    context_.log->Info("waiting for another process to end its transaction in " + file_.string());
  std::this_thread::sleep_for(Duration(5));
  return !IsStopRequested();
}

PreparedStatement Database::Prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  Check(sqlite3_prepare_v2(handle(), sql.c_str(), -1, &statement, nullptr));
  return {statement, sqlite3_finalize};
}

bool Database::Step(sqlite3_stmt* statement) {
  if (sqlite3_step(statement) == SQLITE_ROW) return true;
  Check(sqlite3_reset(statement));
  return false;
}

int64_t Database::Run(sqlite3_stmt* statement) {
  int64_t row_count = 0;
  while (Step(statement)) ++row_count;
  return sqlite3_column_count(statement) > 0 ? row_count : sqlite3_changes64(handle());
}

sql::TextRows Database::Query(const std::string& sql) {
  const PreparedStatement statement = Prepare(sql);
  sql::TextRows rows;
  while (Step(statement.get())) {
    auto& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement.get()); ++column)
      row.emplace_back(GetValueBytes(sqlite3_column_value(statement.get(), column)));
  }
  return rows;
}

void Database::Check(int code) const {
  if (code == SQLITE_OK) return;
  throw IsStopRequested() ? MakeInterruptedError() : ToError(code, sqlite3_errmsg(handle()), file_);
}

std::string_view GetValueBytes(sqlite3_value* value) {
  const void* data = sqlite3_value_type(value) == SQLITE_BLOB ? sqlite3_value_blob(value)
                                                              : sqlite3_value_text(value);
  return {data != nullptr ? static_cast<const char*>(data) : "",
          static_cast<size_t>(sqlite3_value_bytes(value))};
}

}  // namespace tailrace::sqlite
