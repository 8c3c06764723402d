#pragma once

#include <string>

#include "io/rest_client.h"
#include "warehouse/warehouse.h"

namespace tailrace::databricks {

// A statement failed permanently, and changed nothing.
class StatementFailedError : public Error {
 public:
  explicit StatementFailedError(const Json& status);

  std::string sqlstate;
  std::string message;
};

// A client of the Statement Execution API. Requests have no idempotency key, so a write whose
// outcome is unknown is never resent.
class StatementClient {
 public:
  // `rest` and `context` must outlive this object.
  StatementClient(warehouse::RestClient& rest, std::string warehouse_id, const Context& context)
      : rest_(rest), warehouse_id_(std::move(warehouse_id)), context_(context) {}

  // If `large` is true, the rows are downloaded from cloud storage, and so are not limited to 25
  // MiB.
  warehouse::Cursor Run(const std::string& sql, bool large, warehouse::Idempotency idempotency);

 private:
  warehouse::RestClient& rest_;
  const std::string warehouse_id_;
  const Context& context_;
};

}  // namespace tailrace::databricks
