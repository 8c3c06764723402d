#include "io/rest_client.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/retry_policy.h"
#include "common/strings.h"
#include "common/uri.h"

namespace tailrace::warehouse {
namespace {

constexpr RetryPolicy kRequestPolicy{.initial_delay = Duration(100),
                                     .max_delay = Duration(10'000),
                                     .max_attempts = 8,
                                     .has_jitter = true};
constexpr int kUnloggedAttempts = 2;
constexpr int kMaxRetryAfterSeconds = 60;

bool IsThrottling(const io::HttpResponse& response) {
  return response.status == 429 ||
         (response.status == 403 && response.body.contains("rateLimitExceeded"));
}

bool IsTransientStatus(int status) {
  return status == 0 || status == 408 || (status >= 500 && status != 501);
}

}  // namespace

void RequestRetrier::BackOffOrThrow(const std::string& reason, Duration min_delay) {
  if (!kRequestPolicy.AllowsRetry(++failure_count_))
    throw Error(ErrorKind::kTransient, {.message = reason});
  const Duration delay = std::max(kRequestPolicy.GetDelay(failure_count_), min_delay);
  if (failure_count_ > kUnloggedAttempts || delay > std::chrono::seconds(2))
    context_.log->Info(fmt::format("{}; retrying in {}", reason, FormatDuration(delay)));
  context_.Sleep(delay);
}

void JobPoller::WaitForNextPoll() {
  if (wait_timer_.ShouldLog() && wait_timer_.elapsed() > std::chrono::seconds(10))
    context_.log->Info("waiting for " + description_);
  context_.Sleep(std::clamp(wait_timer_.elapsed() / 4, Duration(50), Duration(2000)));
}

io::HttpResponse RestClient::Send(io::HttpRequest request, Idempotency idempotency) {
  const bool authenticates = request.url.starts_with('/');
  if (authenticates) {
    request.url.insert(0, service_.root);
    request.headers.emplace_back();
  }
  request.at_most_once = idempotency == Idempotency::kNonIdempotent;
  bool renewed = false;
  bool renew = false;
  for (RequestRetrier retrier(context_);;) {
    if (authenticates)
      request.headers.back() = service_.get_auth_header(std::exchange(renew, false));
    io::HttpResponse response = client_.Send(request, context_.stop.get_token());
    context_.ThrowIfStopped();
    if (authenticates && (response.status == 401 || response.status == 403) &&
        !IsThrottling(response) && !renewed) {
      renew = renewed = true;
      continue;
    }
    if (!IsThrottling(response) && !IsTransientStatus(response.status)) return response;
    if (!IsThrottling(response) && idempotency == Idempotency::kNonIdempotent)
      throw Error(ErrorKind::kTransient, {.message = DescribeFailure(response)});
    const int seconds = ToNumber<int>(response.headers["retry-after"]).value_or(0);
    retrier.BackOffOrThrow(DescribeFailure(response),
                           std::chrono::seconds(std::min(seconds, kMaxRetryAfterSeconds)));
  }
}

Json RestClient::Call(const char* method, const std::string& path, const Json& body,
                      Idempotency idempotency) {
  return ParseJsonResponse(Send(MakeJsonRequest(method, path, body), idempotency));
}

std::optional<Json> RestClient::Find(const std::string& path) {
  const io::HttpResponse response = Send({"GET", path});
  if (response.status == 404) return std::nullopt;
  return ParseJsonResponse(response);
}

void RestClient::Remove(const std::string& path) {
  const io::HttpResponse response = Send({"DELETE", path});
  if (response.status != 404) CheckResponse(response);
}

std::vector<Json> RestClient::List(const std::string& path, const char* list, const char* next_page,
                                   const char* page) {
  std::vector<Json> elements;
  for (std::optional<Json> response = Find(path); response;) {
    for (Json& element : (*response)[list]) elements.push_back(std::move(element));
    const std::string token = GetJsonText(*response, next_page);
    if (token.empty()) break;
    response = Call("GET", fmt::format("{}{}{}={}", path, path.contains('?') ? '&' : '?', page,
                                       PercentEncode(token)));
  }
  return elements;
}

void RestClient::CheckResponse(const io::HttpResponse& response) const {
  if (response.status / 100 == 2) return;
  Diagnostic diagnostic{.message = DescribeFailure(response), .hint = "check the target's URL"};
  if (response.status == 401 || response.status == 403) {
    diagnostic.hint = service_.access_hint;
    diagnostic.code =
        response.status == 401 ? ErrorCode::kAuthentication : ErrorCode::kMissingPrivilege;
  }
  throw Error(ErrorKind::kFatal, diagnostic);
}

Json RestClient::ParseJsonResponse(const io::HttpResponse& response) const {
  CheckResponse(response);
  Json json = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  if (json.is_structured()) return json;
  throw Error(ErrorKind::kTransient,
              {.message = service_.name + " sent a response that is not JSON"});
}

std::string RestClient::DescribeFailure(const io::HttpResponse& response) const {
  if (response.status == 0)
    return fmt::format("{} does not answer: {}", service_.name, response.body);
  const Json json = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  std::string message;
  for (const char* pointer : {"/error/message", "/message", "/error_description"})
    message += GetJsonText(json, pointer);
  return fmt::format("{} says: HTTP {}{}{}", service_.name, response.status,
                     message.empty() ? "" : ": ", TruncateUtf8(message, 500));
}

io::HttpRequest MakeJsonRequest(const char* method, std::string path, const Json& body) {
  if (body.is_null()) return {method, std::move(path)};
  return {method, std::move(path), {"Content-Type: application/json"}, DumpJson(body)};
}

std::string GetJsonText(const Json& json, const char* pointer) {
  const Json::json_pointer path(pointer);
  if (!json.contains(path) || json[path].is_null()) return "";
  return json[path].is_string() ? json[path].get<std::string>() : DumpJson(json[path]);
}

int64_t GetJsonInteger(const Json& json, const char* pointer) {
  return ToNumber<int64_t>(GetJsonText(json, pointer)).value_or(0);
}

std::optional<std::string> TakeCell(Json& cell) {
  if (cell.is_null()) return std::nullopt;
  return std::move(cell.get_ref<std::string&>());
}

}  // namespace tailrace::warehouse
