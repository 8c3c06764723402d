#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "connectors/mysql/binlog/gtids.h"
#include "model/change/position.h"

namespace tailrace::mysql {

// A file and byte offset in one server's binlog.
struct BinlogCoordinates {
  static constexpr uint64_t kFirstOffset = 4;

  BinlogCoordinates() = default;
  BinlogCoordinates(std::string file_name, uint64_t byte_offset);

  bool operator==(const BinlogCoordinates& other) const { return std::is_eq(*this <=> other); }
  std::strong_ordering operator<=>(const BinlogCoordinates& other) const {
    return std::pair(number, offset) <=> std::pair(other.number, other.offset);
  }

  std::string file;
  uint64_t number = 0;  // The numeric suffix of `file`.
  uint64_t offset = 0;
  // The file's creation time, or 0 if unknown. Distinguishes two files with the same name.
  uint32_t created = 0;
};

// A parsed Position of this source. docs/reference/state.md specifies the text format.
struct BinlogPosition {
  static BinlogPosition Parse(const Position& position);
  [[nodiscard]] Position ToPosition() const;

  // Whether `coordinates` refer to the binlog of `server_id`. Otherwise only the GTIDs are
  // comparable.
  [[nodiscard]] bool IsOnServer(const std::string& server_id) const {
    return server == server_id && !coordinates.file.empty();
  }

  // Whether the transaction that ends at `end` on `server_id` precedes this position.
  [[nodiscard]] bool ContainsTransaction(const std::string& server_id, const BinlogCoordinates& end,
                                         const std::optional<Gtid>& gtid) const {
    // A rebuilt server restarts its file numbering.
    const bool same_log = coordinates.created == 0 || end.created <= coordinates.created ||
                          end.number > coordinates.number;
    return IsOnServer(server_id) && same_log ? end <= coordinates : gtid && gtids.Contains(*gtid);
  }
  [[nodiscard]] bool Covers(const BinlogPosition& other) const {
    return IsOnServer(other.server) && other.IsOnServer(server)
               ? coordinates >= other.coordinates
               : !other.gtids.empty() && gtids.Includes(other.gtids);
  }

  std::string server;  // server_uuid on MySQL, server_id on MariaDB.
  BinlogCoordinates coordinates;
  GtidSet gtids;
};

}  // namespace tailrace::mysql
