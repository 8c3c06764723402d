#include "connectors/bigquery/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/random_id.h"
#include "common/strings.h"
#include "common/uri.h"
#include "connectors/bigquery/credentials.h"

namespace tailrace::bigquery {
namespace {

using warehouse::GetJsonText;

// Conflicts and some rate limits can be recognized only by their message text.
bool IsTransient(const std::string& reason, const std::string& message) {
  constexpr std::array<std::string_view, 6> kReasons{"backendError",      "internalError",
                                                     "rateLimitExceeded", "jobBackendError",
                                                     "jobInternalError",  "jobRateLimitExceeded"};
  constexpr std::array kMessageFragments{"concurrent update", "Could not serialize",
                                         "Exceeded rate limits"};
  return std::ranges::contains(kReasons, reason) ||
         std::ranges::any_of(kMessageFragments,
                             [&](const char* fragment) { return message.contains(fragment); });
}

}  // namespace

JobFailedError::JobFailedError(const std::string& reason, std::string text)
    : Error(reason == "quotaExceeded" ? ErrorKind::kTransient : ErrorKind::kFatal,
            {.message = fmt::format("BigQuery error: {}", TruncateUtf8(text, 500)),
             .hint = reason == "accessDenied" ? kCredentialsHint : "",
             .code = reason == "accessDenied" ? ErrorCode::kMissingPrivilege : ErrorCode::kFailed}),
      message(std::move(text)) {}

std::string JobClient::path() const { return "/bigquery/v2/projects/" + PercentEncode(project_); }

std::string JobClient::BuildJobPath(const char* collection, const Json& job) const {
  const std::string job_location = GetJsonText(job, "/jobReference/location");
  return fmt::format("{}/{}/{}?{}{}", path(), collection, GetJsonText(job, "/jobReference/jobId"),
                     job_location.empty() ? "" : "location=", PercentEncode(job_location));
}

Json JobClient::Query(const std::string& sql) {
  return Run({{"query", {{"query", sql}, {"useLegacySql", false}}}});
}

Json JobClient::Run(const Json& configuration, const FileHandle* file) {
  for (warehouse::RequestRetrier retrier(context_);;) {
    Json job{
        {"jobReference", {{"projectId", project_}, {"jobId", "tailrace_" + GenerateRandomId()}}},
        {"configuration", configuration}};
    if (!location.empty()) job["jobReference"]["location"] = location;
    job = Await(job, Submit(job, file));
    // A successful job may have `errors`, but has no `errorResult`.
    if (!job["status"].contains("errorResult")) return job;
    const std::string reason = GetJsonText(job, "/status/errorResult/reason");
    const std::string message = GetJsonText(job, "/status/errorResult/message");
    if (reason == "quotaExceeded") {
      context_.log->Warn("waiting five minutes after a BigQuery quota error: " + message);
      context_.Sleep(std::chrono::minutes(5));
    }
    if (!IsTransient(reason, message)) throw JobFailedError(reason, message);
    retrier.BackOffOrThrow("a BigQuery job failed: " + message);
  }
}

// Returns null if an earlier request has already created the job.
Json JobClient::Submit(const Json& job, const FileHandle* file) {
  if (file != nullptr) return Upload(job, *file);
  const io::HttpResponse response =
      rest_.Send(warehouse::MakeJsonRequest("POST", path() + "/jobs", job));
  return response.status == 409 ? Json() : rest_.ParseJsonResponse(response);
}

Json JobClient::Upload(const Json& job, const FileHandle& file) {
  const std::string start = fmt::format("/upload{}/jobs?uploadType=resumable", path());
  for (warehouse::RequestRetrier retrier(context_);;) {
    io::HttpResponse response = rest_.Send(warehouse::MakeJsonRequest("POST", start, job));
    if (response.status == 409) return {};
    rest_.CheckResponse(response);
    const std::string& session = response.headers["location"];
    try {
      response = rest_.Send(
          {.method = "PUT",
           .url = session.substr(std::min(session.find("/upload/"), session.size())),
           .headers = {"Content-Type: application/octet-stream",
                       fmt::format("Content-Range: bytes 0-{}/{}", file.size() - 1, file.size())},
           .file = &file},
          warehouse::Idempotency::kNonIdempotent);
      return response.status == 409 ? Json() : rest_.ParseJsonResponse(response);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kTransient) throw;
      retrier.BackOffOrThrow(error.diagnostics()[0].message);
    }
  }
}

Json JobClient::Await(const Json& reference, Json job) {
  const std::string job_path = BuildJobPath("jobs", job.contains("jobReference") ? job : reference);
  warehouse::RequestRetrier retrier(context_);
  for (warehouse::JobPoller poller(
           context_, "BigQuery's job " + GetJsonText(reference, "/jobReference/jobId"));
       GetJsonText(job, "/status/state") != "DONE";) {
    poller.WaitForNextPoll();
    job = rest_.Find(job_path).value_or(Json());
    if (job.is_null()) retrier.BackOffOrThrow("BigQuery cannot find a job that it accepted");
  }
  return job;
}

warehouse::Cursor JobClient::OpenResultCursor(const Json& job) {
  const std::string results_path = BuildJobPath("queries", job);
  return [this, results_path, page = rest_.Call("GET", results_path), index = size_t{0},
          count = int64_t{0}](warehouse::TextRow& row) mutable {
    while (index == page["rows"].size()) {
      const std::string token = GetJsonText(page, "/pageToken");
      if (token.empty()) {
        if (GetJsonText(page, "/totalRows") == std::to_string(count)) return false;
        throw Error(ErrorKind::kTransient,
                    {.message = "BigQuery returned only a part of a result"});
      }
      page = rest_.Call("GET", results_path + "&pageToken=" + PercentEncode(token));
      index = 0;
    }
    row.clear();
    for (Json& cell : page["rows"][index++]["f"]) row.push_back(warehouse::TakeCell(cell["v"]));
    ++count;
    return true;
  };
}

}  // namespace tailrace::bigquery
