#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "model/spi/target.h"

namespace tailrace {

// A ticket lock by which threads share the connection to a single-writer target. It is FIFO, so
// that neither cycles nor loads starve.
class ConnectionTicketLock {
 private:
  friend class ConnectionLease;

  std::mutex mutex_;  // Guards all other fields.
  std::condition_variable changed_;
  int64_t next_ticket_ = 0;
  int64_t now_serving_ = 0;
  bool broken_ = false;  // A rollback failed.
};

// Holds exclusive use of the target's connection for its lifetime, and rolls back if it is
// destroyed by an exception. Has no effect if each thread has its own connection.
class ConnectionLease {
 public:
  ConnectionLease(ConnectionTicketLock& ticket_lock, Target& target);
  ConnectionLease(const ConnectionLease&) = delete;
  ConnectionLease& operator=(const ConnectionLease&) = delete;
  ~ConnectionLease();

 private:
  void Release();

  ConnectionTicketLock& ticket_lock_;
  Target& target_;
  const int initial_exception_count_;
};

}  // namespace tailrace
