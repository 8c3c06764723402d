#pragma once

#include <optional>
#include <span>
#include <string>

#include "connectors/postgres/connection.h"
#include "sql/spi/statement_batch.h"

namespace tailrace::postgres {

// Executes a target session's statements, with a lock timeout and retries for the DDL that locks a
// table against its readers.
class Executor {
 public:
  explicit Executor(Connection& connection) : connection_(connection) {}

  void Execute(std::span<const sql::Statement> statements);

 private:
  std::optional<std::string> TryDdl(const sql::Statement& statement);

  Connection& connection_;
  bool holds_exclusive_lock_ = false;  // The open transaction has executed such DDL.
};

}  // namespace tailrace::postgres
