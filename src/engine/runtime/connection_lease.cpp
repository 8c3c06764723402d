#include "engine/runtime/connection_lease.h"

#include <exception>

namespace tailrace {

ConnectionLease::ConnectionLease(ConnectionTicketLock& ticket_lock, Target& target)
    : ticket_lock_(ticket_lock),
      target_(target),
      initial_exception_count_(std::uncaught_exceptions()) {
  if (!target.info().single_writer) return;
  std::unique_lock lock(ticket_lock.mutex_);
  const int64_t ticket = ticket_lock.next_ticket_++;
  ticket_lock.changed_.wait(lock, [&] { return ticket_lock.now_serving_ == ticket; });
  if (!ticket_lock.broken_) return;
  lock.unlock();
  Release();
  throw Error(ErrorKind::kTransient,
              {.message = "the target could not roll back a transaction on its shared connection"});
}

ConnectionLease::~ConnectionLease() {
  if (!target_.info().single_writer) return;
  try {
    if (std::uncaught_exceptions() > initial_exception_count_) target_.Abort();
  } catch (const Error&) {
    ticket_lock_.broken_ = true;
  }
  Release();
}

void ConnectionLease::Release() {
  const std::scoped_lock lock(ticket_lock_.mutex_);
  ++ticket_lock_.now_serving_;
  ticket_lock_.changed_.notify_all();
}

}  // namespace tailrace
