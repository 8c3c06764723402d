#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/mysql_lexer.h"
#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/connection.h"

namespace tailrace::mysql {

// Types from 160 up are specific to MariaDB.
enum class EventType : uint8_t {
  kQuery = 2,
  kStop = 3,
  kRotate = 4,
  kIntegerVariable = 5,
  kAppendBlock = 9,
  kDeleteFile = 11,
  kRandomSeed = 13,
  kUserVariable = 14,
  kFormat = 15,
  kCommit = 16,
  kBeginLoad = 17,
  kExecuteLoad = 18,
  kTableMap = 19,
  kOldWriteRows = 23,
  kOldUpdateRows = 24,
  kOldDeleteRows = 25,
  kIncident = 26,
  kHeartbeat = 27,
  kRowsQuery = 29,
  kWriteRows = 30,
  kUpdateRows = 31,
  kDeleteRows = 32,
  kGtid = 33,
  kAnonymousGtid = 34,
  kPreviousGtids = 35,
  kViewChange = 37,
  kXaPrepare = 38,
  kPartialUpdateRows = 39,
  kPayload = 40,
  kTaggedGtid = 42,
  kAnnotateRows = 160,
  kCheckpoint = 161,
  kMariadbGtid = 162,
  kGtidList = 163,
  kStartEncryption = 164,
  kCompressedQuery = 165,
  kCompressedWriteRows = 166,
  kCompressedUpdateRows = 167,
  kCompressedDeleteRows = 168,
};

struct Event {
  static constexpr size_t kHeaderSize = 19;

  // `bytes` starts with the header, and has no checksum.
  explicit Event(std::string_view bytes);

  [[nodiscard]] std::string_view body() const { return bytes.substr(kHeaderSize); }
  [[nodiscard]] bool HasRows() const;

  std::string_view bytes;
  EventType type;
  uint32_t time;
  uint32_t server;
  uint32_t size;  // The event's size in the binlog file.
  uint32_t end;   // The low 32 bits of the next event's offset, or 0.
  uint16_t flags;
};

// A statement logged as text.
struct QueryEvent {
  explicit QueryEvent(const Event& event);

  // Converts `text` to UTF-8 first, for which it may query `connection`.
  std::vector<Token> Tokenize(Connection& connection) const;

  std::string database;
  std::string text;
  uint16_t collation = 0;  // Determines the character set of `text`.
  bool backslash_escapes = true;
  bool uses_temporary_table = false;
};

// Reads the binlog through the replication protocol.
class EventStream {
 public:
  // Starts at the coordinates of `from` if it has any, otherwise after its GTIDs.
  EventStream(std::unique_ptr<Connection> connection, const BinlogPosition& from);

  // Returns the next event, valid until the next call; at the end of the binlog, heartbeats.
  // `in_transaction` is whether the events so far end inside a transaction.
  Event Next(bool in_transaction);
  // The end of the event that Next() last returned.
  [[nodiscard]] const BinlogCoordinates& coordinates() const { return coordinates_; }
  // Whether the last event was a heartbeat that had to be waited for, so the stream is caught up.
  [[nodiscard]] bool idle() const { return idle_; }

 private:
  std::string_view NextPacket();
  bool SkipTruncatedEvent();
  void Advance(const Event& event);

  std::unique_ptr<Connection> connection_;
  std::string server_;  // Set only if a truncated event may be skipped.
  BinlogCoordinates coordinates_;
  uint64_t transaction_end_offset_ = 0;  // The end of the last complete transaction.
  bool has_checksums_ = false;
  bool idle_ = false;
};

}  // namespace tailrace::mysql
