#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "model/change/batch.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// Transaction isolation levels, with the semantics of the source's engine.
enum class Isolation : uint8_t { kReadUncommitted, kReadCommitted, kRepeatableRead, kSerializable };

// Specifies the rows to read from one table.
struct ScanRequest {
  SchemaPtr table;
  std::string condition;  // Predicate in the source's SQL. Empty selects every row.
  std::string range;      // From TableReader::Split(). Empty selects the whole table.

  // Requests resume tokens, if the snapshot supports them. An unmodified row keeps its order
  // relative to every token.
  bool resumable = false;
  std::string after;  // If not empty, selects only the rows after this resume token.
  std::string up_to;  // If not empty, selects only the rows up to this resume token.
};

// One read transaction on a source. Not thread-safe.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // Appends the scan's next rows to `batch` as inserts until the batch occupies `bytes`. Returns
  // false after the last row. A scan must be read to its end or abandoned before the next one
  // starts. A blocked call throws ErrorKind::kStopped once `stop_token` is triggered.
  virtual bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
                    const std::stop_token& stop_token) = 0;
  // Abandons the current scan, if any, and keeps the transaction open.
  virtual void AbandonScan() {}

  // Partitions the table into ranges of about `bytes`. Returns no ranges if the table does not
  // support range scans.
  virtual std::vector<std::string> Split(const ScanRequest& /*scan*/, size_t /*bytes*/) {
    return {};
  }
  // Returns another reader that sees the same rows of the table, or null if the source cannot
  // provide one now.
  virtual std::unique_ptr<TableReader> Fork(const ScanRequest& /*scan*/) { return nullptr; }
};

}  // namespace tailrace
