#pragma once

#include <map>
#include <span>
#include <string>

#include "connectors/mysql/connection.h"
#include "connectors/mysql/target/encoder.h"
#include "sql/spi/statement_batch.h"

namespace tailrace::mysql {

// Sends statements and bulk loads to the target, and treats warnings as row-level errors.
class Executor {
 public:
  // Sets the connection's sql_mode.
  explicit Executor(Connection& connection);

  [[nodiscard]] size_t max_packet_bytes() const { return max_packet_bytes_; }

  void Execute(std::span<const sql::Statement> statements);
  // Call when harmless warnings are likely.
  void ExpectWarnings() { appends_show_warnings_ = true; }
  // Uses LOAD DATA LOCAL.
  void Load(const sql::BulkLoadRequest& load);

 private:
  struct PendingStatement {
    const sql::Statement* statement;
    unsigned enum_error_count;  // See Encoder. Each causes one warning.
  };
  using Encoders = std::map<const sql::LoadColumn*, Encoder>;

  unsigned AppendStatement(std::string& out, const sql::Statement& statement,
                           Encoders& encoders) const;
  void InsertRow(const sql::BulkLoadRequest& load, size_t row);
  void SendAndCheck(const std::string& text, std::span<const PendingStatement> pending);

  Connection& connection_;
  const size_t max_packet_bytes_;
  const bool misreads_json_;
  // SHOW WARNINGS covers only the last statement, so after the first warning it is appended to
  // every statement.
  bool appends_show_warnings_ = false;
};

}  // namespace tailrace::mysql
