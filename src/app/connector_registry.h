#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/spi/connector_module.h"

namespace tailrace::app {

// Determines the roles of a connector.
enum class ConnectorKind : uint8_t {
  kServer,     // A database server: a source and a target.
  kFile,       // A database file: a source and a target.
  kLake,       // A source and a target, which accepts the options for data files.
  kBroker,     // A feed as the source, and a target for events.
  kWarehouse,  // Only a target.
};

// What the executable knows about a connector without loading its module.
struct ConnectorDescriptor {
  std::string name;  // Of the module.
  std::string title;
  ConnectorKind kind;
  std::vector<std::string> schemes;         // With their "://".
  std::vector<std::string> scheme_aliases;  // Accepted, but not listed in hints.
  std::vector<std::string> path_suffixes;   // Matched case-insensitively.
  bool has_change_log = false;
  bool retains_wal = false;       // A pipeline's source retains WAL for it.
  bool has_secret_query = false;  // The URL's query is passed to a driver, and may contain secrets.
  bool locks_file = false;        // An open connection excludes all others from the file.
  const ConnectorModule* linked_module = nullptr;  // If set, no module is loaded.
};

std::span<const ConnectorDescriptor> ListConnectors();
// Must be called before any other function of the registry. Only tests add connectors.
void RegisterConnector(ConnectorDescriptor connector);
// Returns null if no connector accepts the URL or path `endpoint`.
const ConnectorDescriptor* FindConnector(const std::string& endpoint);

// Loads the module from lib/tailrace in the installation prefix, unless it is already loaded.
// Throws if it is missing or has another version. Thread-safe.
const ConnectorModule& LoadModule(const ConnectorDescriptor& connector);

}  // namespace tailrace::app
