#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/strings.h"
#include "sql/spi/bulk_load.h"

namespace tailrace::sql {

struct Parameter {
  Parameter(const LoadColumn& load_column, Cell cell) : column(&load_column) {
    if (cell.has_bytes()) bytes.emplace(cell.bytes());
  }

  [[nodiscard]] Cell cell() const { return bytes ? Cell::FromBytes(*bytes) : Cell(); }

  const LoadColumn* column;
  std::optional<std::string> bytes;
};

struct Statement {
  std::string sql;
  std::string table;  // The table to name in an error.
  // If set, receives the number of rows that the statement changed or found. May throw.
  std::function<void(int64_t)> on_count;
  std::vector<Parameter> parameters;
  // DDL that must not end the transaction. If DDL is not transactional, it runs outside the
  // transaction.
  bool is_ddl = false;
  bool may_exist = false;  // A CREATE TABLE for which an existing table is not an error.
};

// NULL is the empty string.
using TextRows = std::vector<std::vector<std::string>>;

inline int64_t ParseIntegerOrZero(std::string_view text) {
  return ToNumber<int64_t>(text).value_or(0);
}

// Executes SQL. Failures are thrown as Errors with the appropriate ErrorKind.
class StatementExecutor {
 public:
  virtual ~StatementExecutor() = default;

  virtual TextRows Query(const std::string& sql) = 0;
  // Executes `statements` in order, in as few round trips as the engine allows.
  virtual void Execute(std::span<const Statement> statements) = 0;
  virtual void BulkLoad(const BulkLoadRequest& load) = 0;
};

// Collects statements so that they share a round trip.
class StatementBatch {
 public:
  explicit StatementBatch(StatementExecutor& executor) : executor_(executor) {}

  void Add(Statement statement) {
    if (statement.sql.empty()) return;
    for (const Parameter& parameter : statement.parameters)
      bytes_ += parameter.bytes ? parameter.bytes->size() : 0;
    queued_.push_back(std::move(statement));
  }

  void AddDdl(std::string sql, std::string table = {}) {
    Add({.sql = std::move(sql), .table = std::move(table), .is_ddl = true});
  }

  // Adds a statement from Dialect::GetJoinHint(), unless that hint is already active.
  void AddPlannerHint(const std::string& sql, const std::string& table) {
    if (sql != active_hint_) Add({active_hint_ = sql, table});
  }

  // Executes the queued statements, so that the returned executor can be used directly.
  StatementExecutor& Flush() {
    const std::vector<Statement> statements = std::exchange(queued_, {});
    bytes_ = 0;
    if (!statements.empty()) executor_.Execute(statements);
    return executor_;
  }

  // Executes the queued statements and then `statement`.
  void Run(Statement statement) {
    Add(std::move(statement));
    Flush();
  }

  void FlushIfFull(size_t max_statements) {
    if (queued_.size() >= max_statements || bytes_ >= kMaxBytes) Flush();
  }

  // Call at the end of a transaction, or on rollback to a savepoint.
  void Reset() {
    queued_.clear();
    bytes_ = 0;
    active_hint_.clear();
  }

  // Limit on the parameter bytes of a statement or batch.
  static constexpr size_t kMaxBytes = size_t{4} << 20;

 private:
  StatementExecutor& executor_;
  std::vector<Statement> queued_;
  size_t bytes_ = 0;
  std::string active_hint_;
};

}  // namespace tailrace::sql
