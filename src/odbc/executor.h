#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "odbc/connection.h"
#include "odbc/dialect.h"
#include "odbc/values.h"

namespace tailrace::odbc {

// Executes one statement for any number of rows, in parameter arrays as large as the server
// accepts.
class ArraySender {
 public:
  // `connection` must outlive this object.
  ArraySender(Connection& connection, const Dialect& dialect, const std::string& sql,
              const std::vector<Encoder>& encoders);

  void Add(const ParameterRow& row);
  // Sends the buffered rows, and returns the row count of that execution.
  int64_t Finish();

 private:
  Connection& connection_;
  const std::string sql_;
  const size_t max_bytes_;
  ParameterArray array_;
};

// Returns a single-row INSERT ... VALUES with only parameter markers, the form that Db2 requires
// for a blocked insert.
std::string BuildSingleRowInsert(const sql::BulkLoadRequest& load, const Dialect& dialect);

// Replaces the contents of `out` with the values of row `row` of `load`.
void EncodeRow(const sql::BulkLoadRequest& load, size_t row, std::vector<Encoder>& encoders,
               std::vector<Cell>& cells, ParameterRow& out);

// Executes statements and bulk loads.
class Executor {
 public:
  // `connection` and `dialect` must outlive this object.
  Executor(Connection& connection, const Dialect& dialect)
      : connection_(connection), dialect_(dialect), loader_(dialect.CreateBulkLoader(connection)) {}

  // Executes the first of `statements`, together with the consecutive ones that differ only in
  // their parameter values. Returns the number of statements executed.
  size_t Run(std::span<const sql::Statement> statements);
  void Load(const sql::BulkLoadRequest& load);

  // Returns and resets the count of control characters that were replaced by spaces.
  int64_t TakeReplacementCount() { return std::exchange(replacement_count_, 0); }

 private:
  Encoder MakeEncoder(const sql::LoadColumn& column);

  Connection& connection_;
  const Dialect& dialect_;
  const BulkLoader loader_;
  int64_t replacement_count_ = 0;
};

}  // namespace tailrace::odbc
