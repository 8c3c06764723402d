#include "warehouse/commit_journal.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "model/state/serialization.h"

namespace tailrace {

template <>
constexpr auto kStoredFields<warehouse::ApplyStatement> = std::tuple{
    RequiredField("sql", &warehouse::ApplyStatement::sql),
    RequiredField("table", &warehouse::ApplyStatement::table),
    RequiredField("failure", &warehouse::ApplyStatement::failure),
};

template <>
constexpr auto kStoredFields<warehouse::CommitRecord::StatementGroup> = std::tuple{
    RequiredField("atomic", &warehouse::CommitRecord::StatementGroup::atomic),
    RequiredField("steps", &warehouse::CommitRecord::StatementGroup::steps),
};

template <>
constexpr auto kStoredFields<warehouse::CommitRecord> = std::tuple{
    RequiredField("token", &warehouse::CommitRecord::token),
    RequiredField("sent_at", &warehouse::CommitRecord::sent_at),
    RequiredField("content", &warehouse::CommitRecord::content),
    RequiredField("groups", &warehouse::CommitRecord::groups),
};

}  // namespace tailrace

namespace tailrace::warehouse {
namespace {

// Converts a fatal error into a table Error if it can be attributed to one table.
Error AttributeErrorToTable(const Error& error, const std::vector<ApplyStatement>& steps) {
  if (error.kind() != ErrorKind::kFatal) return error;
  std::set<std::string> tables;
  for (const ApplyStatement& step : steps) tables.insert(step.table);
  tables.erase("");
  const std::string& error_table = error.diagnostics()[0].location.table;
  if (error_table.empty() && tables.size() != 1) return error;
  return Error(ErrorKind::kTable, error.diagnostics())
      .WithLocation({.table = error_table.empty() ? *tables.begin() : error_table});
}

}  // namespace

int64_t CommitJournal::GenerateToken() {
  std::random_device random;
  return std::uniform_int_distribution<int64_t>(1, INT64_MAX / 2)(random);
}

void CommitJournal::ReadHead() {
  head_.reset();
  if (!warehouse_.Describe(table_)) return;
  const sql::TextRows rows =
      warehouse_.Query(fmt::format("SELECT revision, body FROM {} WHERE id = 'head'", quoted_));
  try {
    if (rows.size() != 1)
      throw std::invalid_argument("expected exactly one row with the id 'head'");
    head_ = rows[0][1].empty() ? CommitRecord() : Json::parse(rows[0][1]).get<CommitRecord>();
    head_->revision = std::stoll(rows[0][0]);
  } catch (const std::exception& error) {
    ThrowIfAnyError(
        {{.message = fmt::format("the state in {} is damaged: {}", table_.ToString(), error.what()),
          .hint = "restore that table; or drop it, and reinitialize with --mode replace",
          .code = ErrorCode::kCorruptState}});
  }
}

// Creates the table with its head row in one statement, since concurrent inserts would not
// conflict.
void CommitJournal::CreateTable() {
  const Dialect& dialect = warehouse_.dialect();
  warehouse_.EnsureSchema(table_.schema);
  warehouse_.ExecuteDdl(fmt::format(
      "CREATE TABLE IF NOT EXISTS {0}{1} AS SELECT CAST('head' AS {2}) AS id, CAST(0 AS BIGINT) AS "
      "piece, CAST(0 AS BIGINT) AS revision, CAST('' AS {2}) AS body",
      quoted_, dialect.BuildTableOptions({}), dialect.features().text_type));
  head_.emplace();
}

bool CommitJournal::Commit(int64_t token, const std::string& content,
                           const std::vector<TableStatements>& table_statements,
                           const LongTextEncoder& encode_text) {
  if (!head_) CreateTable();
  const bool atomic = has_transactions_ && warehouse_.HasTransactions(table_) &&
                      std::ranges::all_of(table_statements, [&](const TableStatements& entry) {
                        return warehouse_.HasTransactions(entry.table);
                      });
  CommitRecord next{.revision = token,
                    .token = token,
                    .sent_at = GetWallTime(),
                    .content = content,
                    .groups = atomic ? GroupIntoTransactions(table_statements)
                                     : GroupForAutocommit(table_statements, token)};
  CommitRecord::StatementGroup first = std::move(next.groups[0]);
  next.groups.erase(next.groups.begin());
  if (first.steps.empty()) first.atomic = false;
  const CommitResult outcome = ExecuteGroup(first, token, encode_text(DumpJson(next)));
  if (outcome == CommitResult::kUnsupported) {
    has_transactions_ = false;
    return Commit(token, content, table_statements, encode_text);
  }
  head_ = std::move(next);
  // A job that is retried after a failure may find that its own commit has already succeeded.
  if (outcome == CommitResult::kStale) ReadHead();
  if (!head_ || head_->token != token) return false;
  std::optional<Diagnostic> suspension;
  try {
    suspension = FinishCommit();
  } catch (const Error& error) {
    // Any other ErrorKind would imply that the commit failed. The next connection reports the
    // cause.
    if (error.kind() == ErrorKind::kStopped) throw;
    throw Error(ErrorKind::kTransient, error.diagnostics());
  }
  for (const TableName& name : std::exchange(materialized_tables_, {}))
    temporary_tables_.Drop(name);
  if (suspension) throw Error(ErrorKind::kTable, *suspension);
  return true;
}

std::vector<CommitRecord::StatementGroup> CommitJournal::GroupIntoTransactions(
    const std::vector<TableStatements>& table_statements) const {
  const Limits& limits = warehouse_.limits();
  std::vector<CommitRecord::StatementGroup> groups{{.atomic = true}};
  size_t bytes = 0;
  std::set<TableName> tables{table_};
  const auto start_group_if_full = [&](const TableName& table,
                                       std::span<const ApplyStatement> added) {
    size_t new_bytes = bytes;
    for (const ApplyStatement& step : added) new_bytes += step.sql.size();
    tables.insert(table);
    const size_t step_count = groups.back().steps.size();
    if (step_count == 0 || (tables.size() <= limits.tables && new_bytes <= limits.bytes &&
                            step_count + added.size() <= limits.steps))
      return;
    groups.push_back({.atomic = true});
    tables = {table_, table};
    bytes = 0;
  };
  for (const TableStatements& entry : table_statements) {
    std::vector<ApplyStatement> steps = entry.build_statements(nullptr);
    // A table's statements share a transaction if they fit in one, so a crash cannot leave it
    // cleared.
    if (!steps.empty()) start_group_if_full(entry.table, steps);
    for (ApplyStatement& step : steps) {
      start_group_if_full(entry.table, {&step, 1});
      bytes += step.sql.size();
      groups.back().steps.push_back(std::move(step));
    }
  }
  return groups;
}

// The first group is empty, since nothing may change before the commit.
std::vector<CommitRecord::StatementGroup> CommitJournal::GroupForAutocommit(
    const std::vector<TableStatements>& table_statements, int64_t token) {
  const StatementFencing fencing{
      .fence =
          [&](size_t step) {
            return fmt::format("(SELECT max(revision) FROM {} WHERE id = 'head') = {}", quoted_,
                               token + static_cast<int64_t>(step));
          },
      .new_table =
          [&](const TableName& target) {
            return materialized_tables_.emplace_back(temporary_tables_.AllocateName(target));
          }};
  std::vector<CommitRecord::StatementGroup> groups(1);
  for (const TableStatements& entry : table_statements) {
    std::vector<ApplyStatement> steps = entry.build_statements(&fencing);
    groups.resize(std::max(groups.size(), steps.size() + 1));
    for (size_t index = 0; index < steps.size(); ++index)
      groups[index + 1].steps.push_back(std::move(steps[index]));
  }
  return groups;
}

std::optional<Diagnostic> CommitJournal::FinishCommit() {
  std::optional<Diagnostic> suspension;
  while (head_ && !head_->is_finished()) {
    warehouse_.context().failpoint("before-step");
    try {
      const int64_t next = head_->revision + 1;
      const CommitResult outcome =
          ExecuteGroup(head_->groups[head_->revision - head_->token], next);
      if (outcome == CommitResult::kUnsupported)
        ThrowIfAnyError({{.message = "the warehouse rejected its transaction as unsupported"}});
      if (outcome == CommitResult::kCommitted) {
        head_->revision = next;
      } else {
        ReadHead();
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal && error.kind() != ErrorKind::kTable) throw;
      CommitRecord before = *head_;
      ReadHead();  // Another process may have finished the commit and dropped its tables.
      if (!head_ || head_->revision != before.revision) continue;
      head_ = std::move(before);
      SuspendFailedTables(suspension.emplace(error.diagnostics()[0]));
    }
  }
  return suspension;
}

// Throws unless suspension is allowed. A failed transaction does not always identify the table.
void CommitJournal::SuspendFailedTables(Diagnostic& diagnostic) {
  const CommitRecord::StatementGroup& failed = head_->groups[head_->revision - head_->token];
  std::set<std::string> tables;
  for (const ApplyStatement& step : failed.steps) {
    if (diagnostic.location.table.empty() ? failed.atomic : step.table == diagnostic.location.table)
      tables.insert(step.table);
  }
  tables.erase("");
  diagnostic.message = "the last commit cannot be finished: " + diagnostic.message;
  diagnostic.hint = "fix the cause, and run the command again";
  if (tables.empty()) ThrowIfAnyError({diagnostic});
  diagnostic.location.table = *tables.begin();
  diagnostic.hint += "; or reload the table with sync --recopy or copy --mode replace";
  if (!may_suspend_) ThrowIfAnyError({diagnostic});
  const Dialect& dialect = warehouse_.dialect();
  for (const std::string& table : tables) {
    warehouse_.Execute(fmt::format(
        "INSERT INTO {} (id, piece, body) VALUES ({}, 0, {})", quoted_,
        dialect.QuoteLiteral(fmt::format("{}{}/{}", kSuspendedPrefix, head_->token, table)),
        dialect.QuoteLiteral(diagnostic.message)));
    warehouse_.context().log->Warn(fmt::format("{} is suspended: {}", table, diagnostic.message));
  }
  for (CommitRecord::StatementGroup& group : head_->groups)
    std::erase_if(group.steps,
                  [&](const ApplyStatement& step) { return tables.contains(step.table); });
}

bool CommitJournal::HasCommitted(int64_t token) {
  for (;;) {
    ReadHead();
    if (!head_) return false;
    FinishCommit();
    if (head_->token == token) return true;
    if (ExecuteGroup({}, GenerateToken()) == CommitResult::kCommitted) return false;
  }
}

CommitResult CommitJournal::ExecuteGroup(const CommitRecord::StatementGroup& group,
                                         int64_t revision, const std::string& body) {
  const std::string condition = fmt::format("id = 'head' AND revision = {}", head_->revision);
  const CompareAndSet compare_and_set{
      .query = fmt::format("SELECT 1 FROM {} WHERE {}", quoted_, condition),
      .update = fmt::format("UPDATE {} SET revision = {}{}{} WHERE {}", quoted_, revision,
                            body.empty() ? "" : ", body = ", body, condition)};
  if (group.atomic) {
    try {
      return warehouse_.ExecuteTransaction(compare_and_set, group.steps);
    } catch (const Error& error) {
      throw AttributeErrorToTable(error, group.steps);
    }
  }
  for (const ApplyStatement& step : group.steps) {
    warehouse_.ExecuteStatement(step);
    warehouse_.context().failpoint("after-step");
  }
  return warehouse_.Execute(compare_and_set.update) == 1 ? CommitResult::kCommitted
                                                         : CommitResult::kStale;
}

}  // namespace tailrace::warehouse
