#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/context.h"
#include "common/error.h"
#include "model/plan/file_options.h"
#include "model/spi/source.h"
#include "model/spi/target.h"
#include "model/state/state_store_options.h"

// The interface between the executable and the module of a connector.
namespace tailrace {

namespace feed {
class MessageInput;
}

// A source or target argument, with the options of the command that concern its connector.
struct EndpointRequest {
  std::string text;  // The URL or path, which may contain secrets.
  bool is_target = false;
  FileOptions files;
  size_t memory_limit_bytes = 0;
  std::optional<Duration> cycle_interval;  // --interval, for the target of a continuous sync.
  bool accepts_locks = false;              // Reads may block the database's writers.
  bool is_read_only = false;               // The command must not write to the target.
  bool may_suspend_tables = false;         // A failed table does not stop the command.
};

// Each call of a factory opens a new connection. An unsupported role has no factory.
struct EndpointFactories {
  std::function<std::unique_ptr<Source>(const Context&)> source;
  std::function<std::unique_ptr<Target>(const StateStoreOptions&, const Context&)> target;
  std::function<std::unique_ptr<feed::MessageInput>(const Context&)> feed_input;
  bool is_remote = false;  // For a server with a change log: it is on another host.
};

// The module of the connector NAME defines one, as `extern "C" tailrace_NAME_module`. Its functions
// open no connection, and throw a usage Error for a malformed URL.
struct ConnectorModule {
  const char* version;  // Must remain the first member: it is read from modules of any version.
  EndpointFactories (*make_endpoint)(const EndpointRequest& request);
  // Returns `url` without its secrets. If null, the URL is displayed without password and query.
  std::string (*format_url)(const std::string& url) = nullptr;
};

// The rejection of a connection pooler, which --allow session-pooler overrides.
class SessionPoolerError : public Error {
 public:
  using Error::Error;
};

}  // namespace tailrace
