#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/context.h"
#include "stores/object_store.h"

namespace tailrace::stores {

// The root of a store, as the user names it.
struct Location {
  std::string display;                             // Ends in a slash, and has no secrets.
  std::string instance;                            // Equal for all spellings of one root.
  std::optional<std::filesystem::path> directory;  // Set for a local store.
  // Makes no request. The store's waits end on the context's stop request.
  std::function<std::unique_ptr<ObjectStore>(const Context&)> open;
};

// Returns nullopt if `text` is not a store location. Throws a usage Error if it is a malformed one.
std::optional<Location> ParseLocation(const std::string& text);

// A local directory, which is created on the first write.
Location MakeLocalLocation(const std::string& path);

}  // namespace tailrace::stores
