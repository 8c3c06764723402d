#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sql/spi/session.h"

// Access to the metadata tables, which hold the pipeline state, rejected rows and queues. See
// docs/reference/state.md.
namespace tailrace::sql {

// Returns `sql` with each backquoted name quoted for `dialect`, as some engines reserve these
// words. `sql` must contain no user input.
std::string QuoteIdentifiers(const Dialect& dialect, std::string_view sql);

// Returns the statement that creates a metadata table. `columns` is input for QuoteIdentifiers(),
// in which {text}, {key} and {long} stand for the dialect's types.
Statement DefineMetadataTable(const Dialect& dialect, const std::string& table,
                              std::string_view columns);

// Takes the state lock, which blocks other pipelines until the commit, and creates `schema` if
// missing.
void EnsureMetadataSchema(const std::string& schema, Session& session,
                          StatementBatch& statement_batch);

// Builds multi-row INSERT statements up to the target's limits.
class RowInserter {
 public:
  RowInserter(const Session& session, StatementBatch& statement_batch, const std::string& table,
              const std::string& columns);

  // Returns SQL for a text value of the next row. If `optional`, empty `text` becomes NULL.
  std::string BindText(std::string_view text, bool optional = false);
  void AddRow(const std::vector<std::string>& values);
  void Finish();

 private:
  const Session& session_;
  StatementBatch& statement_batch_;
  const std::string prefix_;
  Statement insert_;
  size_t row_count_ = 0;
};

// What the metadata stores share with their target. The references must outlive the stores.
struct MetadataConnection {
  Session& session;
  StatementBatch& statement_batch;
  const std::string& pipeline;
  const std::string& schema;  // Of the pipeline's state tables. Reading the state may change it.
  const bool& in_transaction;

  // Runs `read` with the database open. Does not release it on an Error, since the session is then
  // discarded.
  auto WithOpenDatabase(const auto& read) const {
    if (in_transaction) return read();
    session.Open(AccessMode::kRead);
    auto result = read();
    session.Release();
    return result;
  }
};

// One pipeline's rows in a metadata table that all pipelines of a schema share. The table is
// created on first use.
class MetadataTable {
 public:
  virtual ~MetadataTable() = default;

  void DeletePipelineRows();
  // Call only when no pipeline stores its state in the schema.
  void Drop();

 protected:
  MetadataTable(const MetadataConnection& connection, const char* name)
      : connection_(connection), name_(name) {}

  // True even if this user cannot read the table, since ignoring its rows would lose or reorder
  // changes.
  virtual bool Exists();
  [[nodiscard]] std::string QuoteTable() const {
    return dialect_.QuoteTable({connection_.schema, name_});
  }
  // Returns the table and a WHERE clause that selects the pipeline's rows.
  [[nodiscard]] std::string BuildFromWhere() const;
  // Runs `select` with the database open, unless the table does not exist.
  TextRows QueryIfExists(const std::string& select);
  // Like QueryIfExists(), for one integer column.
  std::vector<int64_t> QueryIds(const std::string& select);

  const MetadataConnection& connection_;
  const char* const name_;
  Session& session_ = connection_.session;
  const Dialect& dialect_ = session_.dialect();
  StatementBatch& statement_batch_ = connection_.statement_batch;
  const std::string pipeline_ = dialect_.QuoteLiteral(connection_.pipeline);
};

}  // namespace tailrace::sql
