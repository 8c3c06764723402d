#include "connectors/postgres/target/executor.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "common/map_to_vector.h"
#include "connectors/postgres/target/encoder.h"
#include "sql/ddl/lock_retry.h"

namespace tailrace::postgres {
namespace {

// Above the default deadlock_timeout of 1 s, after which the server cancels a blocking autovacuum.
constexpr Duration kDdlLockTimeout(1500);
constexpr Duration kFindBlockersAfter(500);

bool HasNoParameters(const sql::Statement& statement) { return statement.parameters.empty(); }

std::string DescribePurpose(std::span<const sql::Statement> statements) {
  for (const sql::Statement& statement : statements) {
    if (!statement.table.empty()) return "write " + statement.table;
  }
  return "commit";
}

std::vector<BoundParameter> EncodeParameters(const sql::Statement& statement, int server_version) {
  std::vector<BoundParameter> bound_parameters(statement.parameters.size());
  sql::ConversionBuffers scratch;
  for (auto [parameter, bound] : std::views::zip(statement.parameters, bound_parameters)) {
    if (!parameter.bytes) continue;
    const ValueEncoder encoder(*parameter.column, server_version);
    bound.binary = encoder.has_binary();
    std::string& out = bound.bytes.emplace();
    try {
      encoder.has_binary() ? encoder.AppendBinary(out, parameter.cell(), scratch)
                           : encoder.AppendText(out, parameter.cell(), scratch);
    } catch (const Error& error) {
      throw error.WithLocation(
          {.table = statement.table, .column = parameter.column->source->name});
    }
  }
  return bound_parameters;
}

void ExecuteSimpleQuery(Connection& connection, std::span<const sql::Statement> statements,
                        std::vector<Result>& results) {
  std::string text;
  for (const sql::Statement& statement : statements) text += statement.sql + ";\n";
  connection.Send(text, DescribePurpose(statements));
  while (Result result = connection.NextResult()) results.push_back(std::move(result));
}

void ExecutePrepared(Connection& connection, std::span<const sql::Statement> statements,
                     std::vector<Result>& results) {
  const auto executions = MapToVector(statements, [&](const sql::Statement& statement) {
    return PreparedExecution{statement.sql,
                             EncodeParameters(statement, connection.major_version())};
  });
  connection.ExecutePipeline(executions, DescribePurpose(statements), results);
}

// Runs statements in few round trips: those without parameters as one query, and the others as a
// pipeline of prepared statements.
void ExecuteBatch(Connection& connection, std::span<const sql::Statement> statements) {
  while (!statements.empty()) {
    const bool is_simple = HasNoParameters(statements[0]);
    const auto run = statements.first(std::ranges::find(statements, !is_simple, HasNoParameters) -
                                      statements.begin());
    std::vector<Result> results;
    try {
      (is_simple ? ExecuteSimpleQuery : ExecutePrepared)(connection, run, results);
    } catch (const Error& error) {
      throw error.WithLocation({.table = run[std::min(results.size(), run.size() - 1)].table});
    }
    for (size_t i = 0; i < run.size(); ++i) {
      if (run[i].on_count) run[i].on_count(results.at(i).affected_rows());
    }
    statements = statements.subspan(run.size());
  }
}

bool BlocksReaders(const sql::Statement& statement) {
  return statement.is_ddl &&
         (statement.sql.starts_with("ALTER TABLE ") || statement.sql.starts_with("DROP TABLE "));
}

}  // namespace

void Executor::Execute(std::span<const sql::Statement> statements) {
  if (!connection_.in_transaction()) holds_exclusive_lock_ = false;
  while (true) {
    const auto ddl = std::ranges::find_if(statements, BlocksReaders);
    ExecuteBatch(connection_, {statements.begin(), ddl});
    if (ddl == statements.end()) return;
    sql::RetryOnLockTimeout(ddl->table, connection_.context(), [&] { return TryDdl(*ddl); });
    holds_exclusive_lock_ = true;
    statements = {ddl + 1, statements.end()};
  }
}

std::optional<std::string> Executor::TryDdl(const sql::Statement& statement) {
  std::string blockers;
  try {
    connection_.Send(fmt::format("SAVEPOINT _tailrace_ddl; SET LOCAL lock_timeout = {}; {};\n"
                                 "SET LOCAL lock_timeout = 0; RELEASE SAVEPOINT _tailrace_ddl",
                                 kDdlLockTimeout.count(), statement.sql),
                     "alter " + statement.table);
    // The server names the blocking sessions only while the statement waits.
    const Clock::time_point deadline = Clock::now() + kFindBlockersAfter;
    while (connection_.busy() && Clock::now() < deadline) connection_.Receive(kFindBlockersAfter);
    if (connection_.busy()) blockers = connection_.DescribeBlockers();
    connection_.Finish();
    return std::nullopt;
  } catch (const ServerError& error) {
    if (error.sqlstate() != "55P03") throw error.WithLocation({.table = statement.table});
  }
  // Only the end of the transaction releases the readers of the tables that it has already locked.
  if (holds_exclusive_lock_) {
    throw Error(ErrorKind::kTransient,
                {.message = "lock timeout while waiting for the target to lock the table for DDL" +
                            blockers,
                 .location = {.table = statement.table},
                 .hint = "end the transactions that read the target's table, and run again"});
  }
  connection_.Query("ROLLBACK TO SAVEPOINT _tailrace_ddl; RELEASE SAVEPOINT _tailrace_ddl");
  return blockers;
}

}  // namespace tailrace::postgres
