#include "service/server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <httplib.h>
#include <openssl/crypto.h>

#include <thread>

#include "common/environment_variables.h"
#include "common/localhost.h"
#include "service/api.h"
#include "service/dashboard.h"
#include "service/interpolation.h"
#include "service/status_poller.h"

namespace tailrace::service {
namespace {

constexpr const char* kPlainText = "text/plain; charset=utf-8";
constexpr size_t kServingThreads = 8;

void SetTextResponse(httplib::Response& response, int status, const std::string& line) {
  response.status = status;
  response.set_content(line + "\n", kPlainText);
}

// With Basic authentication, the password is the token and the user name is ignored.
bool HasValidToken(const httplib::Request& request, const std::string& token) {
  const std::string header = request.get_header_value("Authorization");
  std::string given = header.substr(header.find(' ') + 1);
  if (absl::StartsWithIgnoreCase(header, "Basic ")) {
    std::string pair;
    given = absl::Base64Unescape(given, &pair) ? pair.substr(pair.find(':') + 1) : "";
  } else if (!absl::StartsWithIgnoreCase(header, "Bearer ")) {
    return false;
  }
  return given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

// Guards against DNS rebinding: a web site could resolve its own name to 127.0.0.1 and read the
// responses.
bool HasLocalHostHeader(const httplib::Request& request) {
  const std::string host = request.get_header_value("Host");
  return IsLocalHost(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                           : host.substr(0, host.find(':')));
}

// Returns false after setting an error response.
bool AuthorizeRequest(const httplib::Request& request, httplib::Response& response,
                      const std::string& token) {
  if (!token.empty() && !HasValidToken(request, token)) {
    response.set_header("WWW-Authenticate", R"(Basic realm="tailrace", charset="UTF-8")");
    SetTextResponse(response, 401, "send the token as a bearer token or as the password");
  } else if (token.empty() && !HasLocalHostHeader(request)) {
    SetTextResponse(response, 403, "without a token, only requests for localhost are served");
  } else if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    SetTextResponse(response, 405, "the API is read-only");
  } else {
    return true;
  }
  return false;
}

void HandleHealthRequest(const std::deque<Monitor>& pipelines, httplib::Response& response) {
  std::vector<std::string> failing;
  for (const Monitor& pipeline : pipelines) {
    if (pipeline.GetSnapshot().health() == Health::kFailing)
      failing.push_back(pipeline.config().name);
  }
  failing.empty() ? SetTextResponse(response, 200, "ok")
                  : SetTextResponse(response, 503, "failing: " + Join(failing));
}

void HandleDetailsRequest(const std::deque<Monitor>& pipelines, const httplib::Request& request,
                          httplib::Response& response) {
  const std::map<std::string, TimeWindow> ranges{{"", TimeWindow::kFiveMinutes},
                                                 {"5m", TimeWindow::kFiveMinutes},
                                                 {"1h", TimeWindow::kHour},
                                                 {"24h", TimeWindow::kDay}};
  const auto range = ranges.find(request.get_param_value("range"));
  if (range == ranges.end()) return SetTextResponse(response, 400, "range can be 5m, 1h or 24h");
  const auto pipeline =
      std::ranges::find(pipelines, request.get_param_value("name"),
                        [](const Monitor& monitor) { return monitor.config().name; });
  if (pipeline == pipelines.end())
    return SetTextResponse(response, 404, "no pipeline has this name");
  response.set_content(FormatDetailsJson(*pipeline, range->second), "application/json");
}

void HandleRequest(const std::deque<Monitor>& pipelines, const httplib::Request& request,
                   httplib::Response& response) {
  const std::string& path = request.path;
  if (path == "/healthz") return HandleHealthRequest(pipelines, response);
  if (path == "/api/pipeline") return HandleDetailsRequest(pipelines, request, response);
  if (path == "/api/pipelines")
    return response.set_content(FormatOverviewJson(pipelines), "application/json");
  if (path == "/metrics")
    return response.set_content(FormatMetrics(pipelines),
                                "text/plain; version=0.0.4; charset=utf-8");
  for (const DashboardFile& file : GetDashboardFiles()) {
    if ("/" + std::string(file.name) == (path == "/" ? "/index.html" : path))
      return response.set_content(std::string(file.text), file.type);
  }
  SetTextResponse(
      response, 404,
      "not found; the paths are /, /api/pipelines, /api/pipeline, /metrics and /healthz");
}

void ConfigureServer(httplib::Server& http) {
  http.new_task_queue = [] { return new httplib::ThreadPool(kServingThreads); };
  // The library's default, SO_REUSEPORT, would let a second process bind the port without an error.
  http.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  // An idle connection holds a thread, and delays the exit.
  http.set_keep_alive_max_count(1);
  http.set_keep_alive_timeout(2);
  http.set_payload_max_length(1024);
  http.set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Cache-Control", "no-store"}});
}

}  // namespace

std::string LoadAccessToken(const app::ListenOptions& options) {
  const std::string token = options.token_file ? ReadSecret(*options.token_file)
                                               : GetEnvironmentVariable({"TAILRACE_TOKEN"});
  if (!options.address || IsLocalHost(options.address->host)) return token;
  Diagnostics problems;
  if (token.empty()) {
    problems.push_back(
        {.message = fmt::format("other machines can reach {}, so listening there needs a token",
                                options.address->host),
         .hint = "put a token in a file and specify --token-file, or set TAILRACE_TOKEN; or give "
                 "--listen only a port"});
  }
  if (!options.address->allows_plain_http) {
    problems.push_back(
        {.message =
             fmt::format("the server has no TLS, so on {} the token and the values of rejected "
                         "rows would cross the network unencrypted",
                         options.address->host),
         .hint = fmt::format("give --listen only a port, behind a TLS proxy or a tunnel; or accept "
                             "that with --listen http://{}",
                             options.address->ToString())});
  }
  if (!problems.empty()) throw Error(ErrorKind::kUsage, problems);
  return token;
}

struct Server::Impl {
  httplib::Server http;
  std::stop_source stop;
  std::vector<std::jthread> threads;
};

Server::Server(const app::ListenOptions& options, std::deque<Monitor>& pipelines, Logger& log)
    : impl_(std::make_unique<Impl>()) {
  httplib::Server& http = impl_->http;
  ConfigureServer(http);
  http.set_pre_routing_handler([&pipelines, token = LoadAccessToken(options)](
                                   const httplib::Request& request, httplib::Response& response) {
    if (AuthorizeRequest(request, response, token)) HandleRequest(pipelines, request, response);
    return httplib::Server::HandlerResponse::Handled;
  });
  app::ListenAddress address = options.address.value();
  errno = 0;
  const int port = address.port == 0 ? http.bind_to_any_port(address.host) : address.port;
  if (port < 0 || (address.port != 0 && !http.bind_to_port(address.host, port))) {
    ThrowIfAnyError({{.message = fmt::format("cannot listen on {}: {}", address.ToString(),
                                             errno == EADDRINUSE || errno == EACCES
                                                 ? std::generic_category().message(errno)
                                                 : "the address does not belong to this machine"),
                      .hint = "give --listen another address or port"}});
  }
  address.port = port;
  impl_->threads.emplace_back([&http] { http.listen_after_bind(); });
  http.wait_until_ready();
  log.Info(fmt::format("the dashboard is at http://{}/", address.ToString()));

  impl_->threads.emplace_back([&pipelines, stop = impl_->stop.get_token()] {
    do {
      for (Monitor& pipeline : pipelines) pipeline.RecordSample();
    } while (SleepUnlessStopped(stop, Duration(1000)));
  });
  for (Monitor& pipeline : pipelines)
    impl_->threads.emplace_back(RunStatusPoller, std::ref(pipeline), impl_->stop);
}

Server::~Server() {
  impl_->stop.request_stop();
  impl_->http.stop();
}

}  // namespace tailrace::service
