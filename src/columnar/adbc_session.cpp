#include "columnar/adbc_session.h"

#include <arrow-adbc/adbc.h>

#include <algorithm>
#include <map>
#include <optional>

#include "columnar/row_stream.h"

namespace tailrace::io {
namespace {

// Calls an ADBC function with a trailing AdbcError argument. Throws AdbcException on failure.
template <typename Function, typename... Arguments>
void CallAdbc(Function function, Arguments... arguments) {
  AdbcError error{};
  const AdbcStatusCode status = function(arguments..., &error);
  const std::string message =
      error.message != nullptr ? error.message : "the ADBC driver failed without an error message";
  const int code = std::max(error.vendor_code, 0);
  if (error.release != nullptr) error.release(&error);
  if (status != ADBC_STATUS_OK) throw AdbcException(message, code);
}

template <typename Raw, AdbcStatusCode (*Release)(Raw*, AdbcError*)>
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (raw.private_data != nullptr) Release(&raw, nullptr);
  }

  Raw raw{};
};

struct Statement : Handle<AdbcStatement, AdbcStatementRelease> {
  explicit Statement(AdbcConnection& connection) { CallAdbc(AdbcStatementNew, &connection, &raw); }

  void Run(const std::string& sql, ArrowArrayStream* rows, int64_t* count,
           const std::stop_token& stop) {
    CallAdbc(AdbcStatementSetSqlQuery, &raw, sql.c_str());
    const std::stop_callback cancel(stop, [this] { AdbcStatementCancel(&raw, nullptr); });
    CallAdbc(AdbcStatementExecuteQuery, &raw, rows, count);
  }
};

// Returns NULL as the empty string. For small results.
std::vector<std::vector<std::string>> ReadAsText(columnar::OwnedArrowStream& stream) {
  std::vector<std::vector<std::string>> rows;
  columnar::RowStream reader(stream);
  for (std::vector<std::optional<std::string>> texts; reader.NextAsText(texts);) {
    auto& row = rows.emplace_back();
    for (auto& text : texts) row.push_back(std::move(text).value_or(""));
  }
  return rows;
}

}  // namespace

struct AdbcSession::Handles {
  Handle<AdbcDatabase, AdbcDatabaseRelease> database;
  Handle<AdbcConnection, AdbcConnectionRelease> connection;
  std::map<std::string, Statement> prepared;
  std::optional<Statement> streaming_statement;
};

AdbcSession::AdbcSession(const Options& options) : handles_(std::make_unique<Handles>()) {
  AdbcDatabase* database = &handles_->database.raw;
  CallAdbc(AdbcDatabaseNew, database);
  for (const auto& [key, value] : options) {
    CallAdbc(AdbcDatabaseSetOption, database, key.c_str(), value.c_str());
  }
  CallAdbc(AdbcDatabaseInit, database);
  CallAdbc(AdbcConnectionNew, &handles_->connection.raw);
  CallAdbc(AdbcConnectionInit, &handles_->connection.raw, database);
}

AdbcSession::~AdbcSession() = default;

int64_t AdbcSession::Execute(const std::string& sql, const std::stop_token& stop) {
  int64_t rows = 0;
  Statement(handles_->connection.raw).Run(sql, nullptr, &rows, stop);
  return std::max<int64_t>(rows, 0);
}

std::vector<std::vector<std::string>> AdbcSession::Query(const std::string& sql) {
  columnar::OwnedArrowStream stream;
  Select(sql, stream);
  return ReadAsText(stream);
}

void AdbcSession::Select(const std::string& sql, columnar::OwnedArrowStream& rows) {
  Statement(handles_->connection.raw).Run(sql, rows.get(), nullptr, {});
}

void AdbcSession::BeginSelect(const std::string& sql, columnar::OwnedArrowStream& rows,
                              const std::stop_token& stop) {
  handles_->streaming_statement.emplace(handles_->connection.raw)
      .Run(sql, rows.get(), nullptr, stop);
}

int64_t AdbcSession::ExecutePrepared(const std::string& sql,
                                     columnar::OwnedArrowStream& parameters) {
  const auto [entry, is_new] = handles_->prepared.try_emplace(sql, handles_->connection.raw);
  AdbcStatement* statement = &entry->second.raw;
  int64_t rows = 0;
  try {
    if (is_new) {
      CallAdbc(AdbcStatementSetSqlQuery, statement, sql.c_str());
      CallAdbc(AdbcStatementPrepare, statement);
    }
    CallAdbc(AdbcStatementBindStream, statement, parameters.get());
    if (sql.starts_with("SELECT 1 ")) {
      columnar::OwnedArrowStream found;
      CallAdbc(AdbcStatementExecuteQuery, statement, found.get(), nullptr);
      return std::ssize(ReadAsText(found));
    }
    CallAdbc(AdbcStatementExecuteQuery, statement, nullptr, &rows);
  } catch (const AdbcException&) {
    ClearPreparedStatements();
    throw;
  }
  return std::max<int64_t>(rows, 0);
}

void AdbcSession::ClearPreparedStatements() { handles_->prepared.clear(); }

void AdbcSession::IngestTemporary(const std::string& table, columnar::OwnedArrowStream& stream) {
  Statement statement(handles_->connection.raw);
  CallAdbc(AdbcStatementSetOption, &statement.raw, ADBC_INGEST_OPTION_TARGET_TABLE, table.c_str());
  CallAdbc(AdbcStatementSetOption, &statement.raw, ADBC_INGEST_OPTION_TEMPORARY,
           ADBC_OPTION_VALUE_ENABLED);
  CallAdbc(AdbcStatementBindStream, &statement.raw, stream.get());
  CallAdbc(AdbcStatementExecuteQuery, &statement.raw, nullptr, nullptr);
}

}  // namespace tailrace::io
