#pragma once

#include "app/options.h"
#include "feed/feed_sync.h"
#include "model/spi/connector_factory.h"

namespace tailrace::app {

inline constexpr const char* kDefaultTarget = "tailrace.duckdb";

// Returns nullopt if the source of `request` is not a feed. Opens no connection. Throws a usage
// Error for a command that does not support feeds.
std::optional<feed::Feed> ParseFeed(const Request& request);

// Returns the connection factories for the source and target of `request`, where its command has
// them. Opens no connection. Throws a usage Error for an unrecognized endpoint.
ConnectorFactory MakeConnectorFactory(const Request& request);
// Validate one endpoint, with the errors of MakeConnectorFactory().
void CheckSource(const Request& request);
void CheckTarget(const Request& request);

// Returns a valid `endpoint` without its secrets.
std::string FormatEndpoint(const std::string& endpoint);
// Returns true if a connection to `endpoint` excludes all others from its file.
bool LocksFile(const std::string& endpoint);
// Returns true if `source` retains WAL for a pipeline.
bool RetainsWal(const std::string& source);

}  // namespace tailrace::app
