#include "io/http_client.h"

#include <curl/curl.h>
#include <unistd.h>

#include "common/environment_variables.h"
#include "common/strings.h"

namespace tailrace::io {
namespace {

constexpr long kConnectTimeoutSeconds = 30;
constexpr long kIdleTimeoutSeconds = 120;

struct Transfer {
  const HttpRequest& request;
  const std::stop_token& stop;
  HttpResponse response;
  off_t bytes_sent = 0;

  static size_t WriteCallback(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
    transfer->response.body.append(data, size);
    return size;
  }

  static size_t ReadCallback(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
    const ssize_t count = pread(transfer->request.file->get(), data, size, transfer->bytes_sent);
    if (count < 0) return CURL_READFUNC_ABORT;
    transfer->bytes_sent += count;
    return count;
  }

  static int ProgressCallback(Transfer* transfer, curl_off_t /*unused*/, curl_off_t /*unused*/,
                              curl_off_t /*unused*/, curl_off_t /*unused*/) {
    return transfer->stop.stop_requested() ? 1 : 0;
  }
};

}  // namespace

HttpClient::HttpClient() : handle_(curl_easy_init(), curl_easy_cleanup) {}

HttpResponse HttpClient::Send(const HttpRequest& request, const std::stop_token& stop) {
  CURL* curl = handle_.get();
  curl_easy_reset(curl);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  for (const std::string& header : request.headers)
    curl_slist_append(headers.get(), header.c_str());
  Transfer transfer{request, stop};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_CUSTOMREQUEST, request.method);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "tailrace");
  set(CURLOPT_ACCEPT_ENCODING, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kIdleTimeoutSeconds);
  set(CURLOPT_WRITEFUNCTION, Transfer::WriteCallback);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, Transfer::ProgressCallback);
  set(CURLOPT_XFERINFODATA, &transfer);
  const std::string ca_bundle = GetEnvironmentVariable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"});
  if (!ca_bundle.empty()) set(CURLOPT_CAINFO, ca_bundle.c_str());
  if (request.at_most_once) set(CURLOPT_FRESH_CONNECT, 1L);
  if (request.file != nullptr) {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request.file->size()));
    set(CURLOPT_READFUNCTION, Transfer::ReadCallback);
    set(CURLOPT_READDATA, &transfer);
  } else if (!request.body.empty()) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK)
    return {.body = curl_easy_strerror(code)};
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  transfer.response.status = static_cast<int>(status);
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;)
    transfer.response.headers[Lowercase(header->name)] = header->value;
  return std::move(transfer.response);
}

std::string ValidateEndpoint(std::string url, std::string_view origin) {
  while (url.ends_with('/')) url.pop_back();
  if ((url.starts_with("http://") || url.starts_with("https://")) &&
      url.find_first_of("@?# ") == std::string::npos)
    return url;
  throw Error(ErrorKind::kUsage,
              {.message = std::string(origin) + " is not a plain http or https URL",
               .hint = "use the form https://HOST:PORT, without credentials"});
}

}  // namespace tailrace::io
