#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/context.h"
#include "common/error.h"
#include "common/json.h"
#include "io/http_client.h"

namespace tailrace::warehouse {

// Exponential backoff for the attempts at one request.
class RequestRetrier {
 public:
  explicit RequestRetrier(const Context& context) : context_(context) {}

  // Sleeps before the next attempt, or throws a transient Error with `reason` after the last one.
  void BackOffOrThrow(const std::string& reason, Duration min_delay = {});

 private:
  const Context& context_;
  int failure_count_ = 0;
};

// Spaces out the status polls of a job, and logs a long wait.
class JobPoller {
 public:
  JobPoller(const Context& context, std::string description)
      : context_(context), description_(std::move(description)) {}

  void WaitForNextPoll();

 private:
  const Context& context_;
  const std::string description_;
  SlowWaitTimer wait_timer_;
};

// Whether a request with an unknown outcome is safe to retry.
enum class Idempotency : uint8_t { kIdempotent, kNonIdempotent };

// A client for a JSON API with token authentication.
class RestClient {
 public:
  struct Service {
    std::string name;
    std::string root;  // https://HOST
    // Returns the authorization header. `renew` is true if the previous one was rejected.
    std::function<std::string(bool renew)> get_auth_header;
    std::string access_hint;
  };

  // `context` must outlive this object.
  RestClient(Service service, const Context& context)
      : service_(std::move(service)), context_(context) {}

  // If the request's URL is a path, it is sent to the service with the token; an absolute URL is
  // sent without it. Retries on throttling and transient failures, and returns any other response.
  io::HttpResponse Send(io::HttpRequest request,
                        Idempotency idempotency = Idempotency::kIdempotent);

  // These throw unless the request succeeds, except that Find() and Remove() accept a 404.
  Json Call(const char* method, const std::string& path, const Json& body = nullptr,
            Idempotency idempotency = Idempotency::kIdempotent);
  std::optional<Json> Find(const std::string& path);
  void Remove(const std::string& path);
  // Returns the elements of the response member `list` from all pages. `next_page` is the JSON
  // pointer to the page token, and `page` is its query parameter.
  std::vector<Json> List(const std::string& path, const char* list, const char* next_page,
                         const char* page);

  void CheckResponse(const io::HttpResponse& response) const;
  [[nodiscard]] Json ParseJsonResponse(const io::HttpResponse& response) const;
  [[nodiscard]] const std::string& root() const { return service_.root; }

 private:
  [[nodiscard]] std::string DescribeFailure(const io::HttpResponse& response) const;

  const Service service_;
  const Context& context_;
  io::HttpClient client_;
};

io::HttpRequest MakeJsonRequest(const char* method, std::string path, const Json& body);

// Returns the string or number at `pointer` as text, or an empty string if it is missing.
std::string GetJsonText(const Json& json, const char* pointer);
// Returns the value at `pointer` as an integer, or 0.
int64_t GetJsonInteger(const Json& json, const char* pointer);
// Moves a result cell, which is a string or null, out of `cell`.
std::optional<std::string> TakeCell(Json& cell);

}  // namespace tailrace::warehouse
