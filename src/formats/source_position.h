#pragma once

#include <cstdint>
#include <string_view>

#include "formats/json_tree.h"

namespace tailrace::formats {

// The position of an event in the source's log, by which a redelivered event is recognized.
struct SourcePosition {
  uint64_t id = 0;            // A hash of the position's fields. 0: the event has no position.
  uint64_t order = 0;         // Grows with the log, but only approximately unless `is_ordered`.
  int64_t source_time = 0;    // Equal in every delivery. 0: unknown.
  int64_t emitted_at_ms = 0;  // When the producer sent this delivery. 0: unknown.
  // Debezium's `row`, which is not part of `id`. -1: none. The statements of a compressed
  // transaction share a binlog position, and each counts its rows from 0.
  int32_t row_index = -1;
  bool is_ordered = false;  // `order` never decreases in commit order.
  bool is_unique = false;   // No other row change has the same `id`.
};

// The results are stored in checkpoints, so these two functions must never change.
inline uint64_t CombineHash(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return (hash ^ (hash >> 32)) + 1;
}
uint64_t CombineHash(uint64_t hash, std::string_view bytes);

// `payload` is a change event or a schema change event. Snapshot events have no position.
SourcePosition ReadDebeziumPosition(const JsonNode& payload);
SourcePosition ReadMaxwellPosition(const JsonNode& root);
SourcePosition ReadGoldenGatePosition(const JsonNode& root);

// Gives positions to the changes of one wal2json transaction.
class Wal2jsonTransaction {
 public:
  // For changes whose transaction's start has not been read.
  Wal2jsonTransaction() = default;
  // `header` is a message of format version 1, or a "B" message of version 2.
  explicit Wal2jsonTransaction(const JsonNode& header);

  SourcePosition ReadNextPosition(const JsonNode& change);

 private:
  bool has_header_ = false;
  uint64_t commit_lsn_ = 0;
  uint64_t xid_ = 0;
  int64_t commit_time_ = 0;
  uint64_t change_count_ = 0;
};

}  // namespace tailrace::formats
