#pragma once

#include <deque>
#include <memory>

#include "service/monitor.h"

namespace tailrace::service {

// Returns the token that requests must present, or an empty string. Throws a usage Error if the
// address is not a loopback address and either the token or the prefix "http://" is missing.
std::string LoadAccessToken(const app::ListenOptions& options);

// Serves the dashboard, the JSON API, /metrics and /healthz until destruction.
class Server {
 public:
  // `options.address` must be set. Throws if the address cannot be bound.
  Server(const app::ListenOptions& options, std::deque<Monitor>& pipelines, Logger& log);
  ~Server();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tailrace::service
