#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/replication/lsn.h"

namespace tailrace::postgres {

struct SlotOptions {
  std::string slot;
  std::string publication;
  bool binary = false;
  bool raw_text = false;
  bool messages = false;
};

// Reads a slot's backlog with pg_logical_slot_peek_binary_changes(), which does not advance the
// slot. That is several times as fast as streaming, where the server makes a system call for every
// message.
//
// The query returns no rows until it has decoded its whole range. So a larger backlog is split into
// two LSN ranges that are decoded concurrently, the second from a temporary copy of the slot, while
// the first is applied.
class SlotPeekReader {
 public:
  SlotPeekReader(const Url& url, const Context& context, const SlotOptions& options, Lsn from,
                 Lsn until);
  SlotPeekReader(const SlotPeekReader&) = delete;
  SlotPeekReader& operator=(const SlotPeekReader&) = delete;
  ~SlotPeekReader();

  // Returns the next pgoutput message if it has arrived, valid until the next call. A transaction
  // at the boundary of two ranges may be delivered twice.
  std::optional<std::string_view> TryReadMessage();
  void WaitForData(Duration timeout);

  // Becomes true early if a query exceeds a resource limit or privilege on the source.
  [[nodiscard]] bool ended() const { return queries_.empty(); }
  // Every transaction before this LSN has been delivered.
  [[nodiscard]] Lsn delivered_lsn() const { return delivered_lsn_; }

 private:
  struct LsnRangeQuery {
    std::unique_ptr<Connection> connection;
    Lsn until;
    bool copying = false;
    bool has_rows = false;
  };

  static std::optional<std::string_view> TryReadRow(LsnRangeQuery& query);
  void CancelAll();

  std::deque<LsnRangeQuery> queries_;
  Lsn delivered_lsn_;
  SlowWaitTimer wait_timer_;
};

}  // namespace tailrace::postgres
