#include "connectors/databricks/statements.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/strings.h"
#include "common/uri.h"

namespace tailrace::databricks {
namespace {

using warehouse::GetJsonText;
using warehouse::Idempotency;

constexpr const char* kStatementsPath = "/api/2.0/sql/statements";

// Older responses have the SQLSTATE only in the message.
std::string GetSqlstate(const Json& status) {
  if (std::string given = GetJsonText(status, "/sql_state"); !given.empty()) return given;
  constexpr std::string_view kLabel = "SQLSTATE: ";
  const std::string message = GetJsonText(status, "/error/message");
  const size_t offset = message.find(kLabel);
  return offset != std::string::npos ? message.substr(offset + kLabel.size(), 5) : "";
}

bool IsConflict(const Json& status) {
  return GetSqlstate(status) == "2D521" ||
         GetJsonText(status, "/error/message").starts_with("[DELTA_CONCURRENT");
}

// Returns true if the service failed rather than the statement, which may then have been committed.
bool IsOutage(const Json& status) {
  constexpr std::array<std::string_view, 8> kCodes{"TEMPORARILY_UNAVAILABLE",
                                                   "WORKSPACE_TEMPORARILY_UNAVAILABLE",
                                                   "SERVICE_UNDER_MAINTENANCE",
                                                   "RESOURCE_EXHAUSTED",
                                                   "INTERNAL_ERROR",
                                                   "IO_ERROR",
                                                   "DEADLINE_EXCEEDED",
                                                   "ABORTED"};
  return GetJsonText(status, "/state") != "FAILED" ||
         std::ranges::contains(kCodes, GetJsonText(status, "/error/error_code"));
}

// Returns the link to the next chunk, if there is one.
std::string ReadChunk(warehouse::RestClient& rest, Json chunk, Json& rows) {
  rows = std::move(chunk["data_array"]);
  std::string next = GetJsonText(chunk, "/next_chunk_internal_link");
  for (Json& link : chunk["external_links"]) {
    io::HttpRequest request{"GET", GetJsonText(link, "/external_link")};
    for (const auto& header : link["http_headers"].items())
      request.headers.push_back(header.key() + ": " + header.value().get<std::string>());
    for (Json& row : rest.ParseJsonResponse(rest.Send(request))) rows.push_back(std::move(row));
    next = GetJsonText(link, "/next_chunk_internal_link");
  }
  return next;
}

warehouse::Cursor OpenResultCursor(warehouse::RestClient& rest, Json response) {
  const int64_t total = warehouse::GetJsonInteger(response, "/manifest/total_row_count");
  const bool truncated = GetJsonText(response, "/manifest/truncated") == "true";
  Json rows;
  std::string next = ReadChunk(rest, std::move(response["result"]), rows);
  return [=, &rest, index = size_t{0}, count = int64_t{0}](warehouse::TextRow& row) mutable {
    while (index == rows.size()) {
      if (next.empty()) {
        if (count == total && !truncated) return false;
        throw Error(ErrorKind::kTransient,
                    {.message = "Databricks returned only a part of a result"});
      }
      next = ReadChunk(rest, rest.Call("GET", next), rows);
      index = 0;
    }
    row.clear();
    for (Json& cell : rows[index++]) row.push_back(warehouse::TakeCell(cell));
    ++count;
    return true;
  };
}

}  // namespace

StatementFailedError::StatementFailedError(const Json& status)
    : Error(ErrorKind::kFatal,
            {.message = fmt::format(
                 "Databricks error: {}",
                 TruncateUtf8(Split(GetJsonText(status, "/error/message") + "\n", '\n')[0], 500))}),
      sqlstate(GetSqlstate(status)),
      message(GetJsonText(status, "/error/message")) {}

warehouse::Cursor StatementClient::Run(const std::string& sql, bool large,
                                       Idempotency idempotency) {
  const Json request{{"warehouse_id", warehouse_id_},
                     {"statement", sql},
                     {"wait_timeout", "10s"},
                     {"format", "JSON_ARRAY"},
                     {"disposition", large ? "EXTERNAL_LINKS" : "INLINE"}};
  for (warehouse::RequestRetrier retrier(context_);;) {
    Json response = rest_.Call("POST", kStatementsPath, request, idempotency);
    const std::string id = GetJsonText(response, "/statement_id");
    const auto state = [&] { return GetJsonText(response, "/status/state"); };
    for (warehouse::JobPoller poller(context_, "Databricks' statement " + id);
         state() == "PENDING" || state() == "RUNNING";) {
      poller.WaitForNextPoll();
      response = rest_.Call("GET", fmt::format("{}/{}", kStatementsPath, PercentEncode(id)));
    }
    if (state() == "SUCCEEDED") return OpenResultCursor(rest_, std::move(response));
    const Json& status = response["status"];
    const std::string reason =
        fmt::format("a statement has ended as {} in Databricks: {}", state(),
                    TruncateUtf8(GetJsonText(status, "/error/message"), 500));
    if (!IsConflict(status)) {
      if (!IsOutage(status)) throw StatementFailedError(status);
      if (idempotency == Idempotency::kNonIdempotent)
        throw Error(ErrorKind::kTransient, {.message = reason});
    }
    retrier.BackOffOrThrow(reason);
  }
}

}  // namespace tailrace::databricks
