#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "common/file_handle.h"

namespace tailrace::io {

struct HttpRequest {
  const char* method;
  std::string url;
  std::vector<std::string> headers;  // "Name: value".
  std::string body;
  const FileHandle* file = nullptr;  // If set, uploaded instead of `body`.
  // Uses a new connection, because libcurl resends a request when a reused connection fails.
  bool at_most_once = false;
};

struct HttpResponse {
  int status = 0;  // 0 if no complete response arrived; `body` then holds the error.
  std::map<std::string, std::string> headers;  // Keyed by lowercase name.
  std::string body;
};

// Reuses connections between requests. Does not follow redirects.
class HttpClient {
 public:
  HttpClient();

  // Aborts after an idle timeout of two minutes, or on a stop request.
  HttpResponse Send(const HttpRequest& request, const std::stop_token& stop);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

// Returns `url` without trailing slashes. Throws a usage Error that names `origin` unless `url` is
// an HTTP(S) URL without credentials, query or fragment.
std::string ValidateEndpoint(std::string url, std::string_view origin);

}  // namespace tailrace::io
