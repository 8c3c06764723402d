#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "warehouse/apply_statements.h"
#include "warehouse/temporary_tables.h"

namespace tailrace::warehouse {

// ID prefix of the row that records why a table is missing part of a commit. The full ID is the
// prefix, the commit token, "/" and the table name.
inline constexpr std::string_view kSuspendedPrefix = "state/aside/";

// The statements that a commit runs on one table.
struct TableStatements {
  TableName table;
  std::function<std::vector<ApplyStatement>(const StatementFencing*)> build_statements;
};

// The `head` row of a pipeline's state table, which every commit replaces.
struct CommitRecord {
  // Statements that run as a unit: in one transaction, or on different tables in any order.
  struct StatementGroup {
    bool atomic = false;
    std::vector<ApplyStatement> steps;
  };

  int64_t revision = 0;  // `token` plus the number of completed groups.
  int64_t token = 0;     // Random commit ID.
  WallTime sent_at;
  std::string content;
  std::vector<StatementGroup> groups;  // Statements that did not fit in the first transaction.

  [[nodiscard]] bool is_finished() const {
    return revision < token || revision >= token + std::ssize(groups);
  }
};

// Applies a commit of any size exactly once, on tables with or without transactions. The
// compare-and-set of the head row is the commit point. Statements that cannot share its transaction
// are stored in the head row, and any process that finds them there executes them.
class CommitJournal {
 public:
  // Returns an SQL expression for a text that may be too long for a literal.
  using LongTextEncoder = std::function<std::string(const std::string&)>;

  CommitJournal(Warehouse& warehouse, TemporaryTables& temporary_tables, TableName table)
      : warehouse_(warehouse), temporary_tables_(temporary_tables), table_(std::move(table)) {}

  [[nodiscard]] const TableName& table() const { return table_; }
  // The head row as last read or written, or nullopt if the table does not exist.
  [[nodiscard]] const std::optional<CommitRecord>& head() const { return head_; }

  void ReadHead();
  // Lets FinishCommit() suspend a table whose statement fails, and continue without it.
  void AllowSuspension() { may_suspend_ = true; }
  // Executes the statements pending in the head row. Returns the reason if it suspended a table.
  std::optional<Diagnostic> FinishCommit();
  // Returns false, with no effect, if the head row has changed since it was read. Throws a table
  // Error after the commit if a table was suspended.
  bool Commit(int64_t token, const std::string& content,
              const std::vector<TableStatements>& table_statements,
              const LongTextEncoder& encode_text);
  // Returns true if commit `token` took effect. After this call, an in-flight commit can only fail.
  bool HasCommitted(int64_t token);

  static int64_t GenerateToken();

 private:
  void CreateTable();
  [[nodiscard]] std::vector<CommitRecord::StatementGroup> GroupIntoTransactions(
      const std::vector<TableStatements>& table_statements) const;
  std::vector<CommitRecord::StatementGroup> GroupForAutocommit(
      const std::vector<TableStatements>& table_statements, int64_t token);
  CommitResult ExecuteGroup(const CommitRecord::StatementGroup& group, int64_t revision,
                            const std::string& body = "");
  void SuspendFailedTables(Diagnostic& diagnostic);

  Warehouse& warehouse_;
  TemporaryTables& temporary_tables_;
  TableName table_;
  std::string quoted_ = warehouse_.dialect().QuoteTable(table_);
  std::optional<CommitRecord> head_;
  std::vector<TableName> materialized_tables_;  // Only the last commit's statements need these.
  bool has_transactions_ = true;
  bool may_suspend_ = false;
};

}  // namespace tailrace::warehouse
