#pragma once

#include <string>

#include "columnar/adbc_session.h"
#include "warehouse/url.h"
#include "warehouse/warehouse.h"

namespace tailrace::snowflake {

class ObjectNotFoundError : public Error {
 public:
  explicit ObjectNotFoundError(Diagnostic problem) : Error(ErrorKind::kFatal, std::move(problem)) {}
};

// One session. The driver refreshes its token, and retries requests idempotently. Methods throw
// ObjectNotFoundError for an object that does not exist or that the role cannot see, and Error for
// other failures.
class Connection {
 public:
  // `context` must outlive this object.
  Connection(const warehouse::Url& url, const Context& context);

  int64_t Execute(const std::string& sql);
  warehouse::Cursor Select(const std::string& sql);
  // Runs even after a stop request. If the rollback fails, the session becomes unusable.
  void RollBack() noexcept;

 private:
  template <typename Work>
  auto RunAndWait(const Work& operation);

  const Context& context_;
  std::unique_ptr<io::AdbcSession> session_;
  bool broken_ = false;
};

}  // namespace tailrace::snowflake
