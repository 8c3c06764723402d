#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "connectors/postgres/connection.h"

namespace tailrace::postgres {

// The ids of the transactions that were decoded last. The server sends a transaction once its
// commit is flushed, but queries see it only later: after a synchronous standby has confirmed it.
class RecentTransactions {
 public:
  void AddTransaction(uint32_t id) { ids_[added_count_++ % ids_.size()] = id; }
  // Returns once a new query on `connection` sees all of them.
  void WaitUntilVisible(Connection& connection) const;

 private:
  std::array<uint32_t, 1024> ids_{};
  size_t added_count_ = 0;
};

}  // namespace tailrace::postgres
