#pragma once

#include <string>

#include "io/rest_client.h"
#include "warehouse/warehouse.h"

namespace tailrace::bigquery {

// A job failed permanently, and changed nothing.
class JobFailedError : public Error {
 public:
  JobFailedError(const std::string& reason, std::string text);

  std::string message;  // BigQuery's original message.
};

// Runs each job exactly once, even if requests are retried, by generating the job id on the client.
class JobClient {
 public:
  // `rest` and `context` must outlive this object.
  JobClient(warehouse::RestClient& rest, std::string project, const Context& context)
      : rest_(rest), project_(std::move(project)), context_(context) {}

  // Returns the job once it has succeeded. `file` is the upload for a load job without source URIs.
  Json Run(const Json& configuration, const FileHandle* file = nullptr);
  Json Query(const std::string& sql);
  warehouse::Cursor OpenResultCursor(const Json& job);

  // The project's path in the API.
  [[nodiscard]] std::string path() const;
  std::string location;

 private:
  Json Submit(const Json& job, const FileHandle* file);
  Json Upload(const Json& job, const FileHandle& file);
  Json Await(const Json& reference, Json job);
  [[nodiscard]] std::string BuildJobPath(const char* collection, const Json& job) const;

  warehouse::RestClient& rest_;
  const std::string project_;
  const Context& context_;
};

}  // namespace tailrace::bigquery
